// The process as the debugger sees it. What the debugger writes goes to a throwaway copy, and so does
// a function that it calls.
#pragma once

#include "frontend/debug/core/timeline.h"

namespace skidless::debug {

class Target {
 public:
  explicit Target(Timeline& timeline) : timeline_(timeline) {}

  Result<std::vector<tether::Thread>> threads();
  Result<tether::Layout> layout();
  Result<tether::Registers> registers(uint32_t tid);
  // It stops short at the first byte that cannot be read.
  std::string read(GuestAddr address, uint64_t size);
  template <typename T>
  std::optional<T> read(GuestAddr address) {
    const std::string bytes = read(address, sizeof(T));
    T value{};
    std::string_view rest = bytes;
    return tether::decode(rest, value) ? std::optional(value) : std::nullopt;
  }

  Result<> set_registers(uint32_t tid, const tether::Registers& registers);
  Result<> write(GuestAddr address, std::string bytes);

  bool has_copy() const { return copy_.has_value(); }
  bool copy_has_run() const { return copy_has_run_; }
  // Whether the debugger has sent a thread of the copy somewhere else, and not brought it back.
  bool is_astray();
  // Runs that thread.
  Result<Arrival> stray(bool steps, const std::vector<tether::Breakpoint>& breakpoints, Spectator& spectator);
  void drop_copy();

 private:
  template <typename Request>
  Result<typename Request::Reply> ask(const Request& request);
  Result<> make_copy();

  Timeline& timeline_;
  std::optional<Replica> copy_;
  uint32_t changed_tid_ = 0;
  bool copy_has_run_ = false;
};

}  // namespace skidless::debug
