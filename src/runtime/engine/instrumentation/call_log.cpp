#include "runtime/engine/instrumentation/call_log.h"

#include <utility>

namespace skidless::engine {
namespace {

constexpr uint64_t kSlotSize = 8;

// Returns between two calls go outward, so the last one stands for them all. A `push; ret` does not, and
// leaves a slot that seems live: an observer must check that a slot holds a return address.
struct CallEntry {
  uint64_t returned_from;  // %rsp before that return, or 0
  uint64_t called_from;    // %rsp before the call
};
// A load of %rsp takes two entries, with the old value and the new in `called_from`. The second has this mark
// in the high half of `returned_from`, and %ebp in the low.
constexpr uint32_t kStackLoadMark = 0x8000'0000;

class CallLog final : public Instrumentation {
 public:
  constexpr CallLog()
      : Instrumentation(
            {.name = "call log", .trace_instructions = 1 << 16, .trace_words_per_instruction = 4}) {}

  void emit_branch(const Site& site, const Instruction& branch) override {
    if (branch.flow == Flow::Return) store_stack_pointer(site, offsetof(CallEntry, returned_from));
    if (!branch.is_call()) return;
    store_stack_pointer(site, offsetof(CallEntry, called_from));
    advance(site, 1);
  }

  // If the load faults, this first half is just left behind.
  void emit_before(const Site& site, const Instruction& instruction) override {
    if (instruction.loads_stack_pointer) store_stack_pointer(site, offsetof(CallEntry, called_from));
  }

  void emit_after(const Site& site, const Instruction& instruction) override {
    if (!instruction.loads_stack_pointer) return;
    constexpr int32_t kMarked = sizeof(CallEntry) + offsetof(CallEntry, returned_from);
    store_stack_pointer(site, sizeof(CallEntry) + offsetof(CallEntry, called_from));
    site.out.hot().mov(Memory{kCounterReg, kMarked}, Reg::Rbp);
    site.out.hot().mov32(Memory{kCounterReg, kMarked + 4}, kStackLoadMark);
    advance(site, 2);
  }

 private:
  //     mov  %gs:cursor, %r11
  //     mov  %rsp, field(%r11)
  static void store_stack_pointer(const Site& site, size_t field) {
    site.out.hold(Holder::Temporary);
    site.out.hot().mov(kCounterReg, site.trace_cursor);
    site.out.hot().mov(Memory{kCounterReg, static_cast<int32_t>(field)}, Reg::Rsp);
  }

  //     lea  size(%r11), %r11
  //     mov  %r11, %gs:cursor
  static void advance(const Site& site, int32_t entries) {
    site.out.hot().lea(kCounterReg, {kCounterReg, entries * int32_t{sizeof(CallEntry)}});
    site.out.hot().mov(site.trace_cursor, kCounterReg);
  }
};

}  // namespace

Instrumentation& call_log() {
  static constinit CallLog log;
  return log;
}

Instrumentation& second_call_log() {
  static constinit CallLog log;
  return log;
}

// A call is live if the stack pointer has stayed below where it was. Going backward, few entries
// raise the highest value seen, so the loop's one branch is well predicted.
void CallObserver::find_live_calls(std::span<uint64_t> trace, GuestAddr sp) {
  const auto* const first = reinterpret_cast<CallEntry*>(trace.data());
  // The entry behind the cursor may have its return already.
  auto* const end = reinterpret_cast<CallEntry*>(trace.data() + trace.size());
  if (end == first && end->returned_from == 0) return;
  live_calls_.clear();
  size_t first_call = 0;
  uint64_t highest = std::max(sp.raw, std::exchange(end->returned_from, 0) + kSlotSize);
  for (CallEntry* entry = end; entry != first;) {
    entry--;
    const uint64_t returned_to = std::exchange(entry->returned_from, 0) + kSlotSize;
    // Code that keeps data in %rsp can raise it above the mark.
    if (std::max(entry->called_from, returned_to) <= std::min(highest, uint64_t{INT64_MAX})) [[likely]]
      continue;
    if (const uint64_t marked = returned_to - kSlotSize; marked >> 32 == kStackLoadMark) {
      entry--;
      stretches_.push_back(
          {first_call, highest, entry->called_from, entry[1].called_from, static_cast<uint32_t>(marked)});
      first_call = live_calls_.size();
      highest = std::max(entry->called_from, std::exchange(entry->returned_from, 0) + kSlotSize);
    } else {
      if (entry->called_from > highest) live_calls_.push_back(entry->called_from - kSlotSize);
      highest = std::max({highest, entry->called_from, returned_to});
    }
  }
  stretches_.push_back({first_call, highest});
}

void CallObserver::read(std::span<uint64_t> trace, const Registers& registers, bool /*faulted*/) {
  const GuestAddr sp{registers[Reg::Rsp]};
  find_live_calls(trace, sp);
  for (; !stretches_.empty(); stretches_.pop_back()) {
    const Stretch& stretch = stretches_.back();
    if (stretch.loaded_from != 0) stack_loaded({stretch.loaded_from}, {stretch.loaded_to}, stretch.ebp);
    unwound_to({stretch.highest_sp});
    for (; live_calls_.size() > stretch.first_call; live_calls_.pop_back()) called({live_calls_.back()});
  }
  unwound_to(sp);
}

void CallObserver::read_unfinished(std::span<const uint64_t> trace, const Registers& registers) {
  std::vector<uint64_t> copy(trace.data(),
                             trace.data() + trace.size() + sizeof(CallEntry) / sizeof(uint64_t));
  if (uint64_t& returned_from = copy[trace.size()]; returned_from >= registers[Reg::Rsp]) returned_from = 0;
  read(std::span(copy).first(trace.size()), registers, false);
}

}  // namespace skidless::engine
