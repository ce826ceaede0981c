#include "runtime/tools/inspect/undo_log.h"

#include "runtime/engine/guest_memory.h"
#include "runtime/tools/inspect/points.h"

namespace skidless::inspect {
namespace {

constexpr uint64_t kLargestStore = 64 * kKiB;

}  // namespace

void UndoLog::add_entry() {
  Entry entry{cpu_->registers, cpu_->vectors};
  for (const x86::MemoryOperand& operand : operands_at(entry.registers.pc)) {
    if (!operand.writes) continue;
    const GuestRange range = operand.range(entry.registers);
    std::string bytes = range.size() <= kLargestStore ? readable_bytes(range) : "";
    if (bytes.size() != range.size()) return entries_.clear();
    entry.overwritten.emplace_back(range.start, std::move(bytes));
  }
  entries_.push_back(std::move(entry));
}

Result<uint64_t> UndoLog::step(replay::Player& player, uint64_t instructions) {
  entries_.clear();
  const auto next = player.upcoming();
  if (!next || next->instructions < instructions)
    return Error{.what = "the replay is not where it was before"};
  cpu_ = &next->thread->cpu;
  entries_.reserve(instructions);
  for (uint64_t i = 0; i < instructions; i++) {
    add_entry();
    if (const auto stepped = player.advance_short_of_event(1); !stepped) return stepped.error();
  }
  return entries_.size();
}

replay_rpc::Hit UndoLog::undo(const std::vector<replay_rpc::Watchpoint>& watchpoints) {
  const Entry& entry = entries_.back();
  replay_rpc::Hit hit{replay_rpc::Hit::Kind::Step};
  for (const auto& [start, before] : entry.overwritten) {
    const std::string after = readable_bytes(GuestRange::sized(start, before.size()));
    // A masked store's other bytes may be read-only.
    for (size_t i = 0; i < after.size(); i++) {
      const GuestAddr address = start + i;
      if (after[i] == before[i] || !engine::write_guest(address, before[i])) continue;
      const auto covers = [&](const replay_rpc::Watchpoint& point) { return point.range.contains(address); };
      if (std::ranges::any_of(watchpoints, covers))
        hit = {.kind = replay_rpc::Hit::Kind::Watchpoint, .address = address};
    }
  }
  cpu_->registers = entry.registers;
  cpu_->vectors = entry.vectors;
  entries_.pop_back();
  return hit;
}

}  // namespace skidless::inspect
