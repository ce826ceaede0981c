// The runtime's access to the guest's memory. A bad address is a failure here, not a crash.
#pragma once

#include <ucontext.h>

#include <csignal>
#include <cstddef>
#include <optional>
#include <span>
#include <string>

#include "base/units.h"

namespace skidless::engine {

// Returns how many bytes it read before the first that it could not.
size_t read_guest_prefix(GuestAddr from, void* to, size_t size);
// The same, but protection keys do not stop it, as they do not stop execution.
size_t read_code_prefix(GuestAddr from, void* to, size_t size);
[[nodiscard]] bool read_guest(GuestAddr from, void* to, size_t size);
[[nodiscard]] bool write_guest(GuestAddr to, const void* from, size_t size);

template <typename T>
std::optional<T> read_guest(GuestAddr from) {
  T value;
  return read_guest(from, &value, sizeof value) ? std::optional(value) : std::nullopt;
}

template <typename T>
[[nodiscard]] bool write_guest(GuestAddr to, const T& value) {
  return write_guest(to, &value, sizeof value);
}

class WriteObserver {
 public:
  virtual void wrote(GuestAddr to, std::span<const std::byte> bytes) = 0;

 protected:
  ~WriteObserver() = default;
};

// From now on `observer`, which may be null, sees every write_guest of the process. It is for a
// caller whose threads take turns.
void observe_guest_writes(WriteObserver* observer);

// Cuts the string at `limit` bytes if it has not ended by then.
std::optional<std::string> read_guest_string(GuestAddr from, size_t limit);

// For the fault handler. If one of the above faulted, makes it fail and returns true.
bool fail_guest_access(const siginfo_t& info, ucontext_t& context);

}  // namespace skidless::engine
