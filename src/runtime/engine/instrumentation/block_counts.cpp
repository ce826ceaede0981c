#include "runtime/engine/instrumentation/block_counts.h"

#include <algorithm>
#include <bit>
#include <tuple>
#include <utility>

#include "runtime/engine/scratch.h"

namespace skidless::x86 {
namespace {

using counts::Event;
using counts::Tally;

constexpr uint8_t bit(Tally tally) { return static_cast<uint8_t>(1U << static_cast<unsigned>(tally)); }
constexpr uint8_t kSystemCall = bit(Tally::FallThrough);

auto order_of(const Executed& executed) { return std::pair(executed.pc, executed.cost); }

// Regions overlap, so an instruction can be in several blocks. The list is nearly in order.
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
       {Tally::Conditional, Tally::Jump, Tally::Call, Tally::Return, Tally::Load, Tally::Store}) {
    if (charge[tally] != 0) cost.tallies |= bit(tally);
  }
  return cost;
}

uint64_t Cost::operator[](Event event) const {
  const auto any = [&](unsigned bits) -> uint64_t { return (tallies & bits) != 0 ? 1 : 0; };
  switch (event) {
    case Event::Instructions: return 1;
    case Event::Branches:
      return any(bit(Tally::Conditional) | bit(Tally::Jump) | bit(Tally::Call) | bit(Tally::Return));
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

int32_t BlockCounts::offset_of_counter(size_t block) {
  return SCRATCH_BASE - static_cast<int32_t>((block + 1) * sizeof(uint64_t));
}

uint64_t& BlockCounts::counter(size_t block) const {
  return *reinterpret_cast<uint64_t*>(reinterpret_cast<std::byte*>(slot_.load()) + offset_of_counter(block));
}

void BlockCounts::start(counts::Slot& slot) {
  corrections_.clear();
  slot_ = &slot;
}

void BlockCounts::correct(const Executed& executed) {
  const uint64_t key = executed.pc.raw << 16 | std::bit_cast<uint16_t>(executed.cost);
  corrections_.try_emplace(key, Executed{executed.pc, executed.cost}).first->second.times += executed.times;
}

void BlockTable::add_region(GuestAddr start, std::span<const CountedInstruction> instructions,
                            std::span<const uint8_t> block_lengths) {
  regions_.push_back({start, static_cast<uint32_t>(instructions_.size()), static_cast<uint32_t>(size()),
                      static_cast<uint8_t>(instructions.size()), static_cast<uint8_t>(block_lengths.size())});
  instructions_.insert(instructions_.end(), instructions.begin(), instructions.end());
  lengths_.insert(lengths_.end(), block_lengths.begin(), block_lengths.end());
}

void BlockTable::clear() {
  regions_.clear();
  instructions_.clear();
  lengths_.clear();
}

void BlockTable::correct_for_leaving(size_t region, GuestAddr pc, int ahead, BlockCounts& counts) const {
  const Region& left = regions_[region];
  const auto all = std::span(instructions_).subspan(left.first_instruction, left.instructions);
  const auto at = std::ranges::lower_bound(all, pc - left.start, {}, &CountedInstruction::guest_offset);
  for (auto each = at + std::min(ahead, 0); each != at + std::max(ahead, 0); ++each) {
    counts.correct({left.start + each->guest_offset, each->cost, ahead > 0 ? -1 : 1});
  }
}

std::vector<Executed> BlockTable::take_from_counters(BlockCounts& counts, GuestRange range) const {
  struct Entered {
    GuestAddr pc;
    uint32_t first_instruction;
    uint32_t length;
    int64_t times;
  };
  std::vector<Entered> blocks;
  size_t most = 0;
  for (const Region& region : regions_) {
    if (!range.contains(region.start)) continue;
    uint32_t first = region.first_instruction;
    for (size_t block = region.first_block; block < region.first_block + region.blocks; block++) {
      if (uint64_t& counter = counts.counter(block); counter != 0) {
        blocks.push_back({region.start + instructions_[first].guest_offset, first, lengths_[block],
                          static_cast<int64_t>(std::exchange(counter, 0))});
        most += lengths_[block];
      }
      first += lengths_[block];
    }
  }
  std::ranges::sort(blocks, {}, &Entered::pc);
  std::vector<Executed> list;
  list.reserve(most);
  for (const Entered& block : blocks) {
    const auto instructions = std::span(instructions_).subspan(block.first_instruction, block.length);
    const GuestAddr region_start = block.pc - instructions[0].guest_offset;
    for (const CountedInstruction& each : instructions)
      insert_in_order(list, {region_start + each.guest_offset, each.cost, block.times});
  }
  return list;
}

void BlockTable::save(BlockCounts& counts) const {
  if (counts.slot() == nullptr) return;
  for (const Executed& executed : take_from_counters(counts, {{}, {UINT64_MAX}})) counts.correct(executed);
}

std::vector<Executed> BlockTable::take(BlockCounts& counts, GuestRange range) const {
  std::vector<Executed> list = take_from_counters(counts, range);
  const auto counted = static_cast<ptrdiff_t>(list.size());
  std::erase_if(counts.corrections_, [&](const auto& entry) {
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

}  // namespace skidless::x86
