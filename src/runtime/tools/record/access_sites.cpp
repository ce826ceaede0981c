#include "runtime/tools/record/access_sites.h"

#include <elf.h>
#include <sys/mman.h>

#include <cmath>

#include "base/hash.h"
#include "runtime/engine/data_address.h"

namespace skidless::record {
namespace {

// Of each mapping's sites, this many are all taken, and then ever fewer.
constexpr uint64_t kSitesTaken = 400;
constexpr uint64_t kOwnStackReach = 4 * kKiB;

// By its encoding alone. A visit looks at the address.
bool may_touch_shared_memory(const x86::Instruction& instruction) {
  using x86::Reg;
  if (instruction.flow != x86::Flow::Plain || instruction.modrm_offset == 0) return false;
  const auto operands = x86::memory_operands(instruction.encoding(), instruction.pc);
  // That also leaves out the stubs of lazy binding, which push a word of memory.
  return !operands.empty() && std::ranges::none_of(operands, [](const x86::MemoryOperand& operand) {
    return operand.segment == x86::MemoryOperand::Segment::Fs || operand.base == Reg::Rsp ||
           (operand.base == Reg::Rbp && operand.index == Reg::None &&
            static_cast<int64_t>(operand.displacement) < 0);
  });
}

}  // namespace

void AccessSites::turn_on() {
  is_on_ = true;
  const std::vector<uint64_t>& auxv = machine_.image.auxv;
  for (size_t i = 0; i + 1 < auxv.size(); i += 2) {
    const auto area = auxv[i] == AT_ENTRY ? machine_.space.areas().find({auxv[i + 1]}) : std::nullopt;
    if (area) program_code_ = area->range;
  }
  machine_.space.cache().add(*this);
}

bool AccessSites::stops_before(const x86::Instruction& instruction) {
  if (!may_touch_shared_memory(instruction)) return false;
  if (const auto known = sites_.find(instruction.pc.raw); known != sites_.end())
    return known->second.visits < visits_;
  const auto area = machine_.space.areas().find(instruction.pc);
  const uint64_t seen = ++seen_by_mapping_[area ? area->range.start.raw : 0];
  const bool atomic = instruction.is_atomic;
  if (!atomic && hash_of(std::as_bytes(std::span(&instruction.pc, 1)), seed_) % seen >= kSitesTaken)
    return false;
  sites_.emplace(instruction.pc.raw, Site{atomic});
  return true;
}

bool AccessSites::is_shared(GuestAddr address, int tid) {
  const GuestAddr word{align_down(address.raw, 8)};
  Access& last = accesses_[(word.raw >> 3 ^ word.raw >> 15) % accesses_.size()];
  last = {word, tid, last.word == word && (last.is_shared || last.tid != tid)};
  return last.is_shared;
}

double AccessSites::visit(guest::Thread& thread) {
  const x86::Registers& registers = thread.cpu.registers;
  Site& site = sites_[registers.pc.raw];
  if (++site.visits >= visits_) machine_.space.cache().invalidate(GuestRange::sized(registers.pc, 1));
  const engine::DataAddresses data = engine::data_addresses(registers);
  const GuestAddr address = data.stored.raw != 0 ? data.stored : data.loaded;
  const auto area = machine_.space.areas().find(address);
  if (!area || (area->value.protection & PROT_WRITE) == 0) return 0;

  const bool shared = is_shared(address, thread.tid);
  // In lock-free code, what a thread has read goes stale while it stands before its exchange.
  double weight = is_in_program(registers.pc) && site.is_atomic ? 2 : 1;
  if (!is_in_program(registers.pc) && !site.is_atomic) weight = shared ? 0.02 : 0.004;
  if (!shared && address.raw - registers[x86::Reg::Rsp] < kOwnStackReach) weight /= 4;
  return weight / std::sqrt(site.visits);
}

}  // namespace skidless::record
