// Counts the events other than instructions, of which a charge already says how many there are.
#pragma once

#include "runtime/engine/instrumentation/instrumentation.h"

namespace skidless::engine {

class Tallies final : public Instrumentation {
 public:
  // Taken branches would need corrections of their own at a hot trace's side exits.
  explicit Tallies(const DecodeOptions& options)
      : Instrumentation(
            {.name = "tallies", .rules_out_hot_traces = options.tallies.has(counts::Tally::FallThrough)}),
        counts_fall_throughs_(traits.rules_out_hot_traces),
        packed_(options.packed_tally()) {}

  void fragment_started(GuestAddr pc) override { stripe_ = pc.raw ^ pc.raw >> 4; }
  int32_t counter_increment(int32_t increment, const Charged& charged) const override;
  bool adds_in_memory(const Charged& charged) const override;
  void emit_charge(const Site& site, const Charged& charged, bool flags_are_dead) override;
  void emit_not_taken(const Site& site) override;

 private:
  counts::Charge in_memory(counts::Charge charge) const;

  bool counts_fall_throughs_;
  std::optional<counts::Tally> packed_;
  size_t stripe_ = 0;
};

}  // namespace skidless::engine
