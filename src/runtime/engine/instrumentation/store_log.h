// Logs where the guest stores, but for its stack. The observer hears of at least every byte that has changed.
#pragma once

#include "runtime/engine/cache/layout.h"
#include "runtime/engine/instrumentation/instrumentation.h"

namespace skidless::engine {

Instrumentation& store_log();
// Nor are stores to constant addresses in here, where the globals of programs and libraries lie.
inline constexpr GuestRange kUnlogged = layout::kNear;

class StoreObserver : public TraceReader {
 public:
  // The instruction may have faulted, or a mask may have spared some of the bytes.
  virtual void stored(GuestRange range) = 0;
  // By a scatter, whose addresses are not logged.
  virtual void stored_anywhere() = 0;
  // An instruction has put the stack here. Stores relative to %rsp are not logged.
  virtual void stack_moved(GuestAddr sp) = 0;

  void read(std::span<uint64_t> trace, const Registers& registers, bool faulted) final;

 protected:
  ~StoreObserver() = default;

  // It need not hear of anything outside.
  GuestRange window_;

 private:
  // Returns how many words of `rest` belong to the entry.
  size_t read_special(uint64_t word, std::span<const uint64_t> rest, const Registers& registers);
};

}  // namespace skidless::engine
