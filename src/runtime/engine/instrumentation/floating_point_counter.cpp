#include "runtime/engine/instrumentation/floating_point_counter.h"

#include "runtime/x86/floating_point.h"

namespace skidless::engine {
namespace {

class FloatingPointCounter final : public Instrumentation {
 public:
  constexpr FloatingPointCounter() : Instrumentation({.name = "floating point"}) {}

  void emit_after(const Site& site, const Instruction& instruction) override {
    const auto add = [&](counts::Event event, int amount) {
      const size_t index = static_cast<size_t>(event) - static_cast<size_t>(counts::Event::FpAddOps);
      site.out.add_to({static_cast<int32_t>(offsetof(counts::Slot, floating_point) + 8 * index)}, amount,
                      false);
    };
    const auto counts = floating_point_counts(instruction.encoding());
    if (!counts) return;
    add(counts->width, counts->instructions);
    if (counts->kind) add(*counts->kind, counts->operations);
  }
};

}  // namespace

Instrumentation& floating_point_counter() {
  static constinit FloatingPointCounter counter;
  return counter;
}

}  // namespace skidless::engine
