// The interrupt handler: turns overflows into samples and signals.
#pragma once

#include "runtime/tools/serve/locked_caller.h"

namespace skidless::serve {

class Sampler final : public pmu::Listener {
 public:
  explicit Sampler(LockedCaller& locked) : locked_(locked) {}

  void write_pebs_record(pmu::Counter& overflowed) override;
  void interrupt(pmu::Counter& overflowed, uint64_t samples) override;

  bool has_acted() const { return has_acted_; }

 private:
  // `registers` are those that agree with the sample's ip, and so with its call stack.
  perf::Sample capture(const Counter& counter, const x86::Registers& registers) const;
  // Returns whether the event may overflow again.
  bool notify(Counter& counter);

  LockedCaller& locked_;
  bool has_acted_ = false;
};

}  // namespace skidless::serve
