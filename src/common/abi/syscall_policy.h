// What a recording must know of a system call before it lets the call through.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/sys.h"

namespace skidless::abi {

struct Refusal {
  long error;        // a negative errno
  std::string what;  // "system call userfaultfd", "ioctl 0x1234"
  std::string_view reason;
};

// Why a recording cannot let this call through: it is undescribed, or the kernel would write memory
// outside the call or behind the recorder's back.
std::optional<Refusal> refusal_of(long number, const sys::Args& args);

// Whether it is one of those, but the recorder has its own way to perform it.
bool is_left_to_recorder(long number, const sys::Args& args);

// Whether a call can wait for another thread or process.
enum class Blocking : uint8_t {
  Never,
  OnDescriptor,  // only if args[0] is neither a regular file nor a directory
  Maybe,
};

Blocking blocking_of(long number, const sys::Args& args);

}  // namespace skidless::abi
