#include "runtime/engine/instrumentation/block_counts.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "base/fatal.h"
#include "runtime/engine/cpu.h"

namespace skidless::engine {
namespace {

using counts::Event;
using counts::Tally;

constexpr uint8_t bit(Tally tally) { return static_cast<uint8_t>(1U << static_cast<unsigned>(tally)); }
constexpr uint8_t kSystemCall = bit(Tally::FallThrough);

// A translation has one for each of its instructions, and a counter for each block.
struct Note {
  [[gnu::packed]] uint16_t guest_offset : 15;
  [[gnu::packed]] bool ends_block : 1;
  Cost cost;
};
static_assert(alignof(Note) == 1);

std::span<const Note> notes_of(const CountedCode& code) {
  return {reinterpret_cast<const Note*>(code.notes.data()), code.notes.size() / sizeof(Note)};
}

auto order_of(const Executed& executed) { return std::pair(executed.pc, executed.cost); }

// Fragments overlap, so an instruction can be in several blocks. The list is nearly in order.
void insert_in_order(std::vector<Executed>& list, const Executed& executed) {
  auto at = list.end();
  while (at != list.begin() && order_of(at[-1]) >= order_of(executed)) --at;
  if (at != list.end() && order_of(*at) == order_of(executed)) {
    at->times += executed.times;
  } else {
    list.insert(at, executed);
  }
}

void add_increment(Emitter& out, ThreadWord counter) {
  out.hold(Holder::Temporary);
  out.spill(Reg::Rdx);
  out.hot().mov(Reg::Rdx, ThreadWord{offsetof(counts::Slot, block_increment)});
  out.hot().mov(kCounterReg, counter);
  out.hot().lea(kCounterReg, {kCounterReg, 0, Reg::Rdx});
  out.hot().mov(counter, kCounterReg);
  out.restore(Reg::Rdx);
}

}  // namespace

Cost Cost::of(const counts::Charge& charge, bool is_system_call) {
  Cost cost{.tallies = is_system_call ? kSystemCall : uint8_t{0},
            .cycles = static_cast<uint8_t>(charge[Tally::Cycle]),
            .work = static_cast<uint8_t>(charge[Tally::Work])};
  for (const Tally tally : {Tally::Branch, Tally::Conditional, Tally::Call, Tally::Return, Tally::Indirect,
                            Tally::Load, Tally::Store}) {
    if (charge[tally] != 0) cost.tallies |= bit(tally);
  }
  return cost;
}

uint64_t Cost::operator[](Event event) const {
  const auto any = [&](unsigned bits) -> uint64_t { return (tallies & bits) != 0 ? 1 : 0; };
  switch (event) {
    case Event::Instructions: return 1;
    case Event::Branches: return any(bit(Tally::Branch));
    case Event::ConditionalBranches: return any(bit(Tally::Conditional));
    case Event::Calls: return any(bit(Tally::Call));
    case Event::Returns: return any(bit(Tally::Return));
    case Event::IndirectBranches: return any(bit(Tally::Indirect));
    case Event::Loads: return any(bit(Tally::Load));
    case Event::Stores: return any(bit(Tally::Store));
    case Event::Syscalls: return any(kSystemCall);
    case Event::Cycles: return cycles;
    default: return 0;
  }
}

BlockCounts::BlockCounts(counts::EventSet events, bool can_pause)
    : Instrumentation({.name = can_pause ? "block counts that pause" : "block counts",
                       .reads_registers = can_pause,
                       .counts_blocks = true}),
      can_pause_(can_pause) {
  events.for_each([&](Event event) { kept_misses_.bits |= counts::parts_of(event).bits; });
}

uint64_t& BlockCounts::Thread::counter(uint32_t index) const {
  return *reinterpret_cast<uint64_t*>(reinterpret_cast<std::byte*>(slot) + word::counter(index).offset);
}

void BlockCounts::Thread::correct(const Executed& executed) {
  corrections.try_emplace(order_of(executed), Executed{executed.pc, executed.cost}).first->second.times +=
      executed.times;
}

//     incq %gs:block     or     mov %gs:block, %r11
//                               lea 1(%r11), %r11
//                               mov %r11, %gs:block
// It goes with the charge, so a place's `ahead` says how far this is ahead too.
void BlockCounts::emit_charge(const Site& site, const Charged& charged, bool flags_are_dead) {
  if (charged.block.empty()) return;
  const ThreadWord counter = site.out.new_counter();
  can_pause_ ? add_increment(site.out, counter) : site.out.add_to(counter, 1, flags_are_dead);
  for (const Instruction& each : charged.block) {
    const Note note{static_cast<uint16_t>(each.pc - site.out.start()), &each == &charged.block.back(),
                    Cost::of(each.charge)};
    site.out.note(std::as_bytes(std::span(&note, 1)));
  }
}

// Corrections outlast the code.
void BlockCounts::dropping(std::span<const CountedCode> code) {
  for (auto& [cpu, thread] : threads_) {
    for (const Executed& executed : thread.take_from_counters(code)) thread.correct(executed);
  }
}

void BlockCounts::slot_changed(const Cpu& thread, const run_shm::MappedSlot* slot) {
  threads_.erase(&thread);
  if (slot == nullptr) return;
  if (slot->mapping.size() < run_shm::kBlockCountersSize)
    internal_error("a slot has no room for block counters");
  threads_.emplace(&thread, Thread{slot->slot});
}

void BlockCounts::left_early(const Cpu& thread, const CountedCode& code, GuestAddr pc, int ahead) {
  if (thread.slot().is_paused()) return;
  const std::span<const Note> all = notes_of(code);
  const auto at = std::ranges::partition_point(
      all, [&](const Note& each) { return code.start + each.guest_offset < pc; });
  Thread& counts = threads_.at(&thread);
  for (auto each = at + std::min(ahead, 0); each != at + std::max(ahead, 0); ++each)
    counts.correct({code.start + each->guest_offset, each->cost, ahead > 0 ? -1 : 1});
}

void BlockCounts::retired_by_runtime(const Cpu& thread, GuestAddr pc, const counts::Charge& charge,
                                     bool is_syscall, int times) {
  if (!thread.slot().is_paused()) threads_.at(&thread).correct({pc, Cost::of(charge, is_syscall), times});
}

void BlockCounts::missed(const Cpu& thread, std::span<const models::Miss> misses) {
  if (thread.slot().is_paused()) return;
  auto& sums = threads_.at(&thread).misses;
  for (const auto& [pc, event, amount] : misses) {
    if (!kept_misses_.has(event)) continue;
    const uint64_t key = pc.raw << 8 | static_cast<uint8_t>(event);
    sums.try_emplace(key, models::Miss{pc, event, 0}).first->second.amount += amount;
  }
}

std::vector<models::Miss> BlockCounts::Thread::take_misses(GuestRange range) {
  std::vector<models::Miss> list;
  std::erase_if(misses, [&](const auto& entry) {
    if (range.contains(entry.second.pc)) list.push_back(entry.second);
    return range.contains(entry.second.pc);
  });
  std::ranges::sort(list, {}, [](const models::Miss& miss) { return std::pair(miss.pc, miss.event); });
  return list;
}

std::vector<Executed> BlockCounts::Thread::take_from_counters(std::span<const CountedCode> code) const {
  struct Entered {
    GuestAddr pc;
    const Note* first;
    int64_t times;
  };
  std::vector<Entered> blocks;
  for (const CountedCode& fragment : code) {
    const Note* note = notes_of(fragment).data();
    // Most saved code has not run, and then its notes need not be read.
    for (uint32_t index = fragment.first_counter, noted = index; index < fragment.end_counter; index++) {
      if (counter(index) == 0) continue;
      for (; noted < index; note++) noted += note->ends_block ? 1 : 0;
      blocks.push_back({fragment.start + note->guest_offset, note,
                        static_cast<int64_t>(std::exchange(counter(index), 0))});
    }
  }
  std::ranges::sort(blocks, {}, &Entered::pc);
  std::vector<Executed> list;
  for (const Entered& block : blocks) {
    const GuestAddr fragment_start = block.pc - block.first->guest_offset;
    for (const Note* each = block.first; each == block.first || !each[-1].ends_block; each++)
      insert_in_order(list, {fragment_start + each->guest_offset, each->cost, block.times});
  }
  return list;
}

std::vector<Executed> BlockCounts::Thread::take_corrected(std::span<const CountedCode> code,
                                                          GuestRange range) {
  std::vector<Executed> list = take_from_counters(code);
  const auto counted = static_cast<ptrdiff_t>(list.size());
  std::erase_if(corrections, [&](const auto& entry) {
    const Executed& correction = entry.second;
    if (!range.contains(correction.pc)) return false;
    const auto end = list.begin() + counted;
    const auto at = std::ranges::lower_bound(list.begin(), end, order_of(correction), {}, order_of);
    if (at != end && order_of(*at) == order_of(correction)) {
      at->times += correction.times;
    } else {
      list.push_back(correction);
    }
    return true;
  });
  // So that a report does not depend on what was in the cache.
  std::ranges::sort(list.begin() + counted, list.end(), {}, order_of);
  std::ranges::inplace_merge(list, list.begin() + counted, {}, order_of);
  std::erase_if(list, [](const Executed& executed) { return executed.times <= 0; });
  for (Executed& executed : list) {
    work_left += static_cast<uint64_t>(executed.times) * executed.cost.work;
    executed.estimated_cycles = work_left / counts::kWorkPerCycle;
    work_left %= counts::kWorkPerCycle;
  }
  return list;
}

std::vector<ExecutedByThread> BlockCounts::take(const CodeCache& cache, GuestRange range,
                                                const SlotFilter& whose) {
  const std::vector<CountedCode> code = cache.counted_code(range);
  std::vector<ExecutedByThread> all;
  for (auto& [cpu, thread] : threads_) {
    const counts::Slot& slot = *thread.slot;
    if (!whose(slot)) continue;
    ExecutedByThread taken{slot.shown_pid, slot.shown_tid, slot.name, thread.take_corrected(code, range),
                           thread.take_misses(range)};
    if (!taken.instructions.empty() || !taken.misses.empty()) all.push_back(std::move(taken));
  }
  return all;
}

}  // namespace skidless::engine
