// The process as the debugger sees it. What the debugger writes goes to a throwaway copy, and so does
// a function that it calls.
#pragma once

#include "frontend/debug/core/timeline.h"

namespace skidless::debug {

class Target {
 public:
  explicit Target(Timeline& timeline) : timeline_(timeline) {}

  Result<std::vector<replay_rpc::Thread>> threads();
  Result<replay_rpc::Layout> layout();
  Result<replay_rpc::Registers> registers(uint32_t tid);
  // It stops short at the first byte that cannot be read.
  std::string read(GuestAddr address, uint64_t size);
  template <typename T>
  std::optional<T> read(GuestAddr address) {
    const std::string bytes = read(address, sizeof(T));
    T value{};
    std::span rest = std::as_bytes(std::span(bytes));
    return serialize::decode(rest, value) ? std::optional(value) : std::nullopt;
  }

  Result<> set_registers(uint32_t tid, const replay_rpc::Registers& registers);
  Result<> write(GuestAddr address, std::string bytes);

  // Memory for the debugger's own use, which each copy inherits from the last.
  Result<GuestAddr> allocate(uint64_t size);
  // The address of glibc's stdout, or 0.
  void set_standard_output(GuestAddr file) { standard_output_ = file; }

  bool has_copy() const { return copy_.has_value(); }
  bool copy_has_run() const { return copy_has_run_; }
  // Whether the debugger has sent a thread of the copy somewhere else, and not brought it back.
  bool is_diverted();
  // Runs that thread.
  Result<Arrival> run_diversion(bool steps, const std::vector<replay_rpc::Breakpoint>& breakpoints,
                                ReplayObserver& observer);
  void drop_copy();

 private:
  template <typename Request>
  Result<typename Request::Reply> ask(const Request& request);
  const Glimpse* glimpse() const { return copy_ ? nullptr : timeline_.glimpse(); }
  Result<> make_copy();
  void unbuffer_standard_output();

  Timeline& timeline_;
  std::optional<ReplayProcess> copy_;
  GuestRange allocated_;
  std::string allocated_bytes_;  // as the last copy left them
  GuestAddr standard_output_;
  uint32_t changed_tid_ = 0;
  bool copy_has_run_ = false;
};

}  // namespace skidless::debug
