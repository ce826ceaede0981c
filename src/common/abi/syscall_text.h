// System calls as text, in the manner of strace.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "base/sys.h"

namespace skidless::abi {

// Empty if the call is unknown.
std::string_view syscall_name(long number);

// Bit i is set if argument i is a path or another C string worth showing.
uint8_t text_arguments(long number);

// The start of what such a call writes is worth showing, as its one text.
inline constexpr size_t kShownData = 32;
inline bool writes_second_argument(long number) {
  return number == SYS_write || number == SYS_pwrite64 || number == SYS_sendto;
}

// `openat(AT_FDCWD, "/etc/passwd", 0x80000, 0)`. `texts` has the text arguments in order. Those that it
// lacks are shown as addresses.
std::string describe_syscall(long number, const sys::Args& args, std::span<const std::string> texts);

// `3`, `0x7f0000001000` or `-1 ENOENT`.
std::string describe_result(long number, long result);

}  // namespace skidless::abi
