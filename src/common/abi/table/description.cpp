#include <algorithm>

#include "common/abi/table/row.h"

namespace skidless::abi {
namespace {

const Row* find(std::span<const Row> rows, uint64_t key) {
  const auto found = std::ranges::lower_bound(rows, key, {}, &Row::key);
  return found != rows.end() && found->key == key ? &*found : nullptr;
}

}  // namespace

Description::Description(long number, const sys::Args& args)
    : call_(call_row(number)), family_(family_of(number)) {
  if (family_ == nullptr) return;
  const uint64_t key = family_->key_of(args);
  for (const uint64_t wider : {key, key | kAnyOption, option_key(kAnyOption, kAnyOption)}) {
    command_ = find(family_->rows(), wider);
    if (command_ != nullptr) return;
  }
}

Arg Description::arg(size_t index) const {
  if (command_ != nullptr && index > family_->selector && command_->args[0].type != Type::Absent)
    return command_->args[index - family_->selector - 1];
  return call_ != nullptr ? call_->args[index] : Arg{};
}

std::string_view reason_for(RefusalReason reason) {
  switch (reason) {
    case RefusalReason::None: break;
    case RefusalReason::Undescribed: return "skidless does not know what it writes";
    case RefusalReason::WritesLater: return "the kernel would change memory after the call has returned";
    case RefusalReason::WritesElsewhere: return "it changes another process, whose recording would miss that";
    case RefusalReason::LeftToRecorder: return "the kernel would write memory while the program runs";
    case RefusalReason::ChangesProcessor: return "a replay could not give the processor the same state";
    case RefusalReason::ChangesPages: return "it changes pages in a way that a replay cannot follow";
  }
  return {};
}

}  // namespace skidless::abi
