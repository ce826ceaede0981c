#include "runtime/tools/inspect/points.h"

#include <algorithm>

#include "runtime/engine/guest_memory.h"
#include "runtime/tools/inspect/requests.h"

namespace skidless::inspect {

using replay_rpc::Watch;

std::string readable_bytes(GuestRange range) {
  constexpr uint64_t kPiece = 64 * kKiB;
  std::string bytes;
  for (GuestAddr at = range.start; at < range.end && bytes.size() == at - range.start; at = at + kPiece) {
    const size_t done = bytes.size();
    bytes.resize(done + std::min(kPiece, range.end - at));
    bytes.resize(done + engine::read_guest_prefix(at, &bytes[done], bytes.size() - done));
  }
  return bytes;
}

std::vector<x86::MemoryOperand> operands_at(GuestAddr pc) {
  std::array<uint8_t, x86::kLongestInstruction> bytes{};
  const size_t size = engine::read_guest_prefix(pc, bytes.data(), bytes.size());
  return x86::memory_operands(std::span(bytes).first(size), pc);
}

void Points::set(const std::vector<replay_rpc::Breakpoint>& breakpoints,
                 const std::vector<replay_rpc::Watchpoint>& watchpoints) {
  conditions_.clear();
  std::set<GuestAddr> code;
  for (const replay_rpc::Breakpoint& breakpoint : breakpoints) {
    conditions_[breakpoint.address] = breakpoint.conditions;
    code.insert(breakpoint.address);
  }
  std::vector<GuestAddr> changed;
  std::ranges::set_symmetric_difference(code, checks_.code, std::back_inserter(changed));
  checks_.code = std::move(code);
  for (const GuestAddr address : changed) cache_.invalidate(GuestRange::sized(address, 1));

  watchpoints_ = watchpoints;
  std::vector<GuestRange> written;
  std::vector<GuestRange> read;
  for (const auto& [range, kind] : watchpoints) {
    if (kind != Watch::Read) written.push_back(range);
    if (kind == Watch::Read || kind == Watch::Access) read.push_back(range);
  }
  if (checks_.watch(std::move(written), std::move(read))) cache_.add(checks_);
}

void Points::add_check(GuestAddr address) {
  if (checks_.code.insert(address).second) cache_.invalidate(GuestRange::sized(address, 1));
}

bool Points::breaks_at(const x86::Registers& registers) const {
  const auto found = conditions_.find(registers.pc);
  if (found == conditions_.end()) return false;
  const auto holds = [&](const std::string& condition) { return evaluate(condition, registers) != 0; };
  return found->second.empty() || std::ranges::any_of(found->second, holds);
}

void Points::before_write(GuestRange range, bool is_certain) {
  for (const auto& [watched, kind] : watchpoints_) {
    const GuestRange part = watched.clipped_to(range);
    if (kind == Watch::Write && is_certain && !part.empty()) note(part.start, kind);
    if (kind != Watch::Read && !part.empty()) snapshots_.push_back({part, kind, readable_bytes(part)});
  }
}

void Points::before_instruction(const x86::Registers& registers) {
  operands_.clear();
  if (watchpoints_.empty()) return;
  operands_ = operands_at(registers.pc);
  before_ = registers;
  for (const x86::MemoryOperand& operand : operands_) {
    if (operand.writes) before_write(operand.range(registers), false);
  }
}

void Points::before_effect(const trace::Record& effect) {
  if (watchpoints_.empty()) return;
  if (const auto* write = std::get_if<trace::Write>(&effect))
    before_write(GuestRange::sized(write->address, write->bytes.size()));
  if (const auto* zero = std::get_if<trace::Zero>(&effect)) before_write(zero->range);
  if (const auto* map = std::get_if<trace::Map>(&effect)) before_write(map->range);
  if (const auto* unmap = std::get_if<trace::Unmap>(&effect)) before_write(unmap->range);
  if (const auto* discard = std::get_if<trace::Discard>(&effect)) before_write(discard->range);
  if (const auto* move = std::get_if<trace::Move>(&effect)) {
    before_write(move->from);
    before_write(move->to);
  }
}

void Points::note(GuestAddr address, Watch kind) {
  if (!hit_) hit_ = {.kind = replay_rpc::Hit::Kind::Watchpoint, .address = address, .watch = kind};
}

void Points::after_instruction(const x86::Registers& registers) {
  for (const x86::MemoryOperand& operand : operands_) {
    if (operand.reach == x86::MemoryOperand::Reach::Unknown) continue;
    const GuestRange range = operand.range(before_, registers[x86::Reg::Rcx]);
    for (const auto& [watched, kind] : watchpoints_) {
      const bool counts = kind == Watch::Access || (kind == Watch::Read && operand.reads) ||
                          (kind == Watch::Write && operand.writes);
      if (counts && watched.overlaps(range)) note(watched.clipped_to(range).start, kind);
    }
  }
}

replay_rpc::Hit Points::take_hit() {
  for (const Snapshot& snapshot : snapshots_) {
    if (readable_bytes(snapshot.range) != snapshot.bytes) note(snapshot.range.start, snapshot.kind);
  }
  snapshots_.clear();
  return std::exchange(hit_, {});
}

}  // namespace skidless::inspect
