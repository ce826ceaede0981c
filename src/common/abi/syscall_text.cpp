#include "common/abi/syscall_text.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <linux/futex.h>

#include <cstring>

#include "base/result.h"
#include "common/abi/table/row.h"

namespace skidless::abi {
namespace {

std::string hex(uint64_t value) { return value == 0 ? "0" : fmt::format("{:#x}", value); }

std::string in_quotes(std::string_view text) {
  std::string escaped;
  for (const char letter : text) {
    if (letter == '"' || letter == '\\') escaped += '\\';
    escaped += letter;
  }
  return '"' + printable(escaped) + '"';
}

bool is_text(Type type) { return type == Type::Text || type == Type::Path; }

std::string shown(Type type, uint64_t value) {
  const auto integer = static_cast<int>(value);
  switch (type) {
    case Type::Directory:
      if (integer == AT_FDCWD) return "AT_FDCWD";
      break;
    case Type::Signal:
      if (const char* name = sigabbrev_np(integer)) return fmt::format("SIG{}", name);
      break;
    case Type::Int:
    case Type::Pid:
    case Type::Milliseconds:
    case Type::Descriptor: break;
    case Type::Long: return fmt::format("{}", static_cast<int64_t>(value));
    case Type::Size: return fmt::format("{}", value);
    case Type::Mode: return fmt::format("{:#o}", static_cast<uint16_t>(value));
    case Type::Text:
    case Type::Path:
    case Type::Timeval:
    case Type::Timespec:
    case Type::SignalMask:
    case Type::SignalMaskAndSize:
    case Type::Pointer: return value == 0 ? "NULL" : hex(value);
    case Type::Absent:
    case Type::Hex: return hex(value);
  }
  return fmt::format("{}", integer);
}

// Empty if argument `index` selects no command that has a name of its own.
std::string command_name(const Description& description, const sys::Args& args, size_t index) {
  const Row* command = description.command();
  if (command == nullptr || index != description.family()->selector) return {};
  if (static_cast<uint32_t>(command->key) == kAnyOption) return {};
  std::string name = command->name;
  if (description.call()->key == SYS_futex) {
    if ((args[index] & FUTEX_PRIVATE_FLAG) != 0) name += "_PRIVATE";
    if ((args[index] & FUTEX_CLOCK_REALTIME) != 0) name += "|FUTEX_CLOCK_REALTIME";
  }
  return name;
}

}  // namespace

std::string_view syscall_name(long number) {
  const Row* row = call_row(number);
  return row != nullptr ? row->name : std::string_view{};
}

uint8_t text_arguments(long number) {
  const Row* row = call_row(number);
  uint8_t texts = 0;
  for (size_t i = 0; row != nullptr && i < row->args.size(); i++) {
    if (is_text(row->args[i].type)) texts |= 1 << i;
  }
  return texts;
}

std::string describe_syscall(long number, const sys::Args& args, std::span<const std::string> texts) {
  const Description description(number, args);
  const bool is_known = description.call() != nullptr;
  std::string text = is_known ? description.call()->name : fmt::format("syscall_{}", number);
  text += '(';
  for (size_t i = 0; i < args.size(); i++) {
    const Type type = description.arg(i).type;
    if (is_known && type == Type::Absent) break;
    if (i != 0) text += ", ";
    if (is_text(type) && !texts.empty()) {
      text += args[i] == 0 ? "NULL" : in_quotes(texts.front());
      texts = texts.subspan(1);
    } else if (i == 1 && writes_second_argument(number) && !texts.empty()) {
      text += in_quotes(texts.front()) + (texts.front().size() < args[2] ? "..." : "");
    } else {
      const std::string name = command_name(description, args, i);
      text += name.empty() ? shown(type, args[i]) : name;
    }
  }
  return text + ')';
}

std::string describe_result(long number, long result) {
  if (result == -512) return "? interrupted";
  if (result == -513) return "? not started";
  if (sys::failed(result)) {
    const char* name = strerrorname_np(static_cast<int>(-result));
    return name != nullptr ? fmt::format("-1 {}", name) : fmt::format("-1 errno {}", -result);
  }
  const bool is_address =
      number == SYS_mmap || number == SYS_mremap || number == SYS_brk || number == SYS_shmat;
  return is_address ? hex(result) : fmt::format("{}", result);
}

}  // namespace skidless::abi
