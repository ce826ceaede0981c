#include "runtime/engine/instrumentation/block_counts.h"

#include <algorithm>
#include <bit>
#include <tuple>
#include <utility>

#include "base/fatal.h"
#include "runtime/engine/scratch.h"
#include "runtime/engine/translator/check_limits.h"

namespace skidless::engine {
namespace {

using counts::Event;
using counts::Tally;

constexpr uint8_t bit(Tally tally) { return static_cast<uint8_t>(1U << static_cast<unsigned>(tally)); }
constexpr uint8_t kSystemCall = bit(Tally::FallThrough);

// The counters run downward from the slot's scratch words.
int32_t offset_of_counter(size_t block) {
  return SCRATCH_BASE - static_cast<int32_t>((block + 1) * sizeof(uint64_t));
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

}  // namespace

Cost Cost::of(const counts::Charge& charge, bool is_system_call) {
  Cost cost{.tallies = is_system_call ? kSystemCall : uint8_t{0},
            .cycles = static_cast<uint8_t>(charge[Tally::Cycle])};
  for (const Tally tally :
       {Tally::Branch, Tally::Conditional, Tally::Call, Tally::Return, Tally::Load, Tally::Store}) {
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
    case Event::Loads: return any(bit(Tally::Load));
    case Event::Stores: return any(bit(Tally::Store));
    case Event::Syscalls: return any(kSystemCall);
    case Event::Cycles: return cycles;
    case Event::TakenBranches: break;
  }
  return 0;
}

uint64_t& BlockCounts::Thread::counter(size_t block) const {
  return *reinterpret_cast<uint64_t*>(reinterpret_cast<std::byte*>(slot) + offset_of_counter(block));
}

void BlockCounts::Thread::correct(const Executed& executed) {
  const uint64_t key = executed.pc.raw << 16 | std::bit_cast<uint16_t>(executed.cost);
  corrections.try_emplace(key, Executed{executed.pc, executed.cost}).first->second.times += executed.times;
}

void BlockCounts::fragment_started(FragmentId id, GuestAddr pc) {
  if (id < fragments_.size()) {
    instructions_.resize(fragments_[id].first_instruction);
    lengths_.resize(fragments_[id].first_block);
    fragments_.resize(id);
  }
  fragments_.push_back(
      {pc, static_cast<uint32_t>(instructions_.size()), static_cast<uint32_t>(lengths_.size())});
}

//     incq %gs:block     or     mov %gs:block, %r11
//                               lea 1(%r11), %r11
//                               mov %r11, %gs:block
void BlockCounts::emit_block_charge(const Site& site, std::span<const Instruction> block,
                                    bool flags_are_dead) {
  site.out.add_to({offset_of_counter(lengths_.size())}, 1, flags_are_dead);
  CountedFragment& fragment = fragments_.back();
  fragment.blocks++;
  fragment.instructions += block.size();
  lengths_.push_back(static_cast<uint8_t>(block.size()));
  for (const Instruction& each : block)
    instructions_.push_back({static_cast<uint16_t>(each.pc - fragment.start), Cost::of(each.charge)});
}

bool BlockCounts::is_full() const {
  return (lengths_.size() + kMaxFragmentInstructions) * sizeof(uint64_t) > run_shm::kBlockCountersSize;
}

// Corrections outlast the table.
void BlockCounts::flushing() {
  for (auto& [cpu, thread] : threads_) {
    for (const Executed& executed : take_from_counters(thread, {{}, {UINT64_MAX}})) thread.correct(executed);
  }
  fragments_.clear();
  instructions_.clear();
  lengths_.clear();
}

void BlockCounts::slot_changed(const Cpu& thread, const run_shm::MappedSlot* slot) {
  threads_.erase(&thread);
  if (slot == nullptr) return;
  if (slot->mapping.size() < run_shm::kBlockCountersSize)
    internal_error("a slot has no room for block counters");
  threads_.emplace(&thread, Thread{slot->slot});
}

void BlockCounts::left_early(const Cpu& thread, FragmentId id, GuestAddr pc, int ahead) {
  const CountedFragment& left = fragments_[id];
  const auto all = std::span(instructions_).subspan(left.first_instruction, left.instructions);
  const auto at = std::ranges::lower_bound(all, pc - left.start, {}, &CountedInstruction::guest_offset);
  Thread& counts = threads_.at(&thread);
  for (auto each = at + std::min(ahead, 0); each != at + std::max(ahead, 0); ++each)
    counts.correct({left.start + each->guest_offset, each->cost, ahead > 0 ? -1 : 1});
}

void BlockCounts::retired_by_runtime(const Cpu& thread, GuestAddr pc, const counts::Charge& charge,
                                     bool is_syscall, int times) {
  threads_.at(&thread).correct({pc, Cost::of(charge, is_syscall), times});
}

std::vector<Executed> BlockCounts::take_from_counters(const Thread& thread, GuestRange range) const {
  struct Entered {
    GuestAddr pc;
    uint32_t first_instruction;
    uint32_t length;
    int64_t times;
  };
  std::vector<Entered> blocks;
  size_t max = 0;
  for (const CountedFragment& fragment : fragments_) {
    if (!range.contains(fragment.start)) continue;
    uint32_t first = fragment.first_instruction;
    for (size_t block = fragment.first_block; block < fragment.first_block + fragment.blocks; block++) {
      if (uint64_t& counter = thread.counter(block); counter != 0) {
        blocks.push_back({fragment.start + instructions_[first].guest_offset, first, lengths_[block],
                          static_cast<int64_t>(std::exchange(counter, 0))});
        max += lengths_[block];
      }
      first += lengths_[block];
    }
  }
  std::ranges::sort(blocks, {}, &Entered::pc);
  std::vector<Executed> list;
  list.reserve(max);
  for (const Entered& block : blocks) {
    const auto instructions = std::span(instructions_).subspan(block.first_instruction, block.length);
    const GuestAddr fragment_start = block.pc - instructions[0].guest_offset;
    for (const CountedInstruction& each : instructions)
      insert_in_order(list, {fragment_start + each.guest_offset, each.cost, block.times});
  }
  return list;
}

std::vector<Executed> BlockCounts::take_corrected(Thread& thread, GuestRange range) const {
  std::vector<Executed> list = take_from_counters(thread, range);
  const auto counted = static_cast<ptrdiff_t>(list.size());
  std::erase_if(thread.corrections, [&](const auto& entry) {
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
  std::erase_if(list, [](const Executed& executed) { return executed.times <= 0; });
  return list;
}

std::vector<ExecutedByThread> BlockCounts::take(GuestRange range, const SlotFilter& whose) {
  std::vector<ExecutedByThread> all;
  for (auto& [cpu, thread] : threads_) {
    const counts::Slot& slot = *thread.slot;
    if (!whose(slot)) continue;
    if (auto executed = take_corrected(thread, range); !executed.empty())
      all.push_back({slot.shown_pid, slot.shown_tid, slot.name, std::move(executed)});
  }
  return all;
}

}  // namespace skidless::engine
