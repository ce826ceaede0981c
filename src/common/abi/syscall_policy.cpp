#include "common/abi/syscall_policy.h"

#include <fmt/core.h>

#include "common/abi/table/row.h"

namespace skidless::abi {
namespace {

// No kernel will have a higher syscall for decades, so its ENOSYS needs no refusal.
constexpr long kNumbersInUse = 1000;

std::string unknown_command(const Family& family, const sys::Args& args) {
  const auto value = static_cast<uint32_t>(args[family.selector]);
  if (family.number == SYS_getsockopt)
    return fmt::format("{} {} of level {}", family.noun, value, static_cast<int>(args[1]));
  return fmt::format("{} {:#x}", family.noun, value);
}

Refusal refusal(RefusalRule refusal, std::string what) {
  return {-long{refusal.error}, std::move(what), reason_for(refusal.reason)};
}

}  // namespace

std::optional<Refusal> refusal_of(long number, const sys::Args& args) {
  const Description description(number, args);
  const Row* call = description.call();
  if (number < 0 || number >= kNumbersInUse) return std::nullopt;
  if (call == nullptr)
    return refusal({RefusalReason::Undescribed, ENOSYS}, fmt::format("system call {}", number));
  if (call->refusal.reason != RefusalReason::None)
    return refusal(call->refusal, fmt::format("system call {}", call->name));

  const Family* family = description.family();
  if (family == nullptr) return std::nullopt;
  const Row* command = description.command();
  if (command == nullptr)
    return refusal({RefusalReason::Undescribed, family->unknown_error}, unknown_command(*family, args));
  if (command->refusal.reason == RefusalReason::None) return std::nullopt;
  return refusal(command->refusal, fmt::format("{} {}", family->noun, command->name));
}

bool is_left_to_recorder(long number, const sys::Args& args) {
  const Description description(number, args);
  const Row* row = description.command() != nullptr ? description.command() : description.call();
  return row != nullptr && row->refusal.reason == RefusalReason::LeftToRecorder;
}

Blocking blocking_of(long number, const sys::Args& args) {
  const Description description(number, args);
  const Row* row = description.command() != nullptr ? description.command() : description.call();
  if (row == nullptr) return Blocking::Never;
  const Waiting& waiting = row->waiting;
  return (args[waiting.flags_argument] & waiting.unless) != 0 ? Blocking::Never : waiting.blocking;
}

}  // namespace skidless::abi
