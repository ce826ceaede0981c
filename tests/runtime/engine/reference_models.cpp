#include "reference_models.h"

#include <algorithm>
#include <cstring>
#include <set>

#include "common/cpuid/cpuid.h"

namespace skidless::engine::test {
namespace {

using counts::Event;

constexpr std::array<uint64_t, 3> kHashes{0x9e37'79b9'7f4a'7c15, 0xbf58'476d'1ce4'e5b9,
                                          0x94d0'49bb'1331'11eb};

bool hits(std::map<uint64_t, std::list<uint64_t>>& sets, counts::Shape shape, uint64_t key) {
  std::list<uint64_t>& set = sets[key % shape.sets];
  const bool was_there = set.remove(key) != 0;
  set.push_front(key);
  if (set.size() > shape.ways) set.pop_back();
  return was_there;
}

uint64_t entry_for(uint64_t hash, uint64_t entries) { return hash / (UINT64_MAX / entries + 1); }

bool is_read(const ZydisDecodedOperand& operand) {
  return (operand.actions & ZYDIS_OPERAND_ACTION_MASK_READ) != 0;
}

bool has_quadword_indices(const ZydisDecodedInstruction& info) {
  const std::string_view name = ZydisMnemonicGetString(info.mnemonic);
  return name.find("erq") != std::string_view::npos;
}

int64_t sign_extended(uint64_t value, int bits) {
  return static_cast<int64_t>(value << (64 - bits)) >> (64 - bits);
}

uint64_t value_in(const Registers& registers, ZydisRegister reg) {
  if (reg == ZYDIS_REGISTER_NONE) return 0;
  return registers.general.at(ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, reg) -
                              ZYDIS_REGISTER_RAX);
}

}  // namespace

void ReferenceModels::count(Event first, int offset, uint64_t penalty) {
  counts_[static_cast<Event>(static_cast<int>(first) + offset)]++;
  counts_[Event::EstimatedCycles] += penalty;
}

void ReferenceModels::translate(Kind kind, const std::vector<uint64_t>& lines) {
  std::set<uint64_t> pages;
  for (const uint64_t line : lines) pages.insert(line / 64);
  bool missed = false;
  for (const uint64_t page : pages)
    missed |= kind == Fetch ? !hits(itlb_, geometry_.itlb, page) : !hits(dtlb_, geometry_.dtlb, page);
  if (missed) count(Event::TlbFetchMisses, kind, 20);
}

void ReferenceModels::access(Kind kind, uint64_t address, uint64_t size) {
  std::vector<uint64_t> lines;
  std::vector<uint64_t> missed;
  for (uint64_t line = address / 64; line <= (address + size - 1) / 64; line++) {
    lines.push_back(line);
    if (kind == Fetch ? !hits(l1i_, geometry_.l1i, line) : !hits(l1d_, geometry_.l1d, line))
      missed.push_back(line);
  }
  translate(kind, kind == Fetch ? missed : lines);
  if (missed.empty()) return;
  bool missed_l2 = false;
  bool missed_llc = false;
  bool streams = true;
  for (const uint64_t line : missed) {
    const uint64_t last = std::exchange(last_missed_[line / 64 % 64], line);
    streams &= std::max(last, line) - std::min(last, line) <= 2;
    if (hits(l2_, geometry_.l2, line)) continue;
    missed_l2 = true;
    missed_llc |= !hits(llc_, geometry_.llc, line);
  }
  count(Event::L1FetchMisses, kind, streams ? 1 : 4);
  if (missed_l2) count(Event::L2FetchMisses, kind, streams ? 2 - 1 : 16 - 4);
  if (missed_llc) count(Event::LlcFetchMisses, kind, streams ? 6 - 2 : 80 - 16);
}

// Only the first 16 vector registers can hold indices here, and only up to 256 bits.
uint64_t ReferenceModels::address_of(const ZydisDecodedOperand& operand, int lane) const {
  const ZydisDecodedInstruction& info = instruction_.info;
  const auto& memory = operand.mem;
  const bool is_relative = memory.base == ZYDIS_REGISTER_RIP || memory.base == ZYDIS_REGISTER_EIP;
  uint64_t address =
      memory.disp.value + (is_relative ? before_.pc.raw + info.length : value_in(before_, memory.base));
  if (memory.type == ZYDIS_MEMOP_TYPE_VSIB) {
    const size_t size = has_quadword_indices(info) ? 8 : 4;
    const size_t byte = lane * size;
    const size_t half = byte < 16 ? 160 : host_cpuid(0xd, 2).ebx;
    uint64_t index = 0;
    std::memcpy(&index, &vectors_.at(half + size_t{16} * ZydisRegisterGetId(memory.index) + byte % 16), size);
    address += sign_extended(index, static_cast<int>(8 * size)) * memory.scale;
  } else if (info.mnemonic == ZYDIS_MNEMONIC_XLAT) {
    address += before_[Reg::Rax] % 256;
  } else {
    address += value_in(before_, memory.index) * memory.scale;
  }
  const std::string_view name = ZydisMnemonicGetString(info.mnemonic);
  const ZydisDecodedOperand& second = instruction_.operands[1];
  if (name.starts_with("bt") && second.type == ZYDIS_OPERAND_TYPE_REGISTER)
    address += (sign_extended(value_in(before_, second.reg.value), second.size) & -int64_t{second.size}) / 8;
  const bool is_hidden = operand.visibility == ZYDIS_OPERAND_VISIBILITY_HIDDEN;
  if (memory.base == ZYDIS_REGISTER_RSP && !is_read(operand) && (is_hidden || name == "pop"))
    address += is_hidden ? -operand.size / 8 : operand.size / 8;
  if (info.address_width == 32 && memory.base != ZYDIS_REGISTER_RSP && memory.base != ZYDIS_REGISTER_RBP)
    address &= UINT32_MAX;
  if (memory.segment == ZYDIS_REGISTER_FS) address += before_.fs_base;
  return memory.segment == ZYDIS_REGISTER_GS ? address + before_.gs_base : address;
}

void ReferenceModels::access_operand(const ZydisDecodedOperand& operand) {
  const ZydisDecodedInstruction& info = instruction_.info;
  const Kind kind = is_read(operand) ? Load : Store;
  const bool is_xsave =
      info.meta.category == ZYDIS_CATEGORY_XSAVE || info.meta.category == ZYDIS_CATEGORY_XSAVEOPT;
  const uint64_t size = is_xsave ? 832 : operand.size / 8;
  if (operand.mem.type == ZYDIS_MEMOP_TYPE_VSIB) {
    const int lanes = info.avx.vector_length / (has_quadword_indices(info) ? 64 : operand.size);
    for (int lane = 0; lane < lanes; lane++) access(kind, address_of(operand, lane), size);
  } else if (const uint64_t start = address_of(operand); size <= 64) {
    access(kind, start, size);
  } else {
    for (uint64_t line = start / 64; line <= (start + size - 1) / 64; line++) access(kind, line * 64, 1);
  }
}

void ReferenceModels::access_strings(const std::vector<ZydisDecodedOperand>& operands,
                                     const Registers& after) {
  const uint64_t size = operands[0].size / 8;
  const uint64_t elements = static_cast<uint32_t>(before_[Reg::Rcx] - after[Reg::Rcx]);
  const bool goes_down = (before_.flags & flag::kDirection) != 0;
  std::array<uint64_t, 2> lines{};
  for (uint64_t byte = 0; byte < elements * size; byte++) {
    for (size_t i = 0; i < operands.size(); i++) {
      const uint64_t address = address_of(operands[i]) + (goes_down ? size - 1 - byte : byte);
      if (std::exchange(lines.at(i), address / 64) != address / 64)
        access(is_read(operands[i]) ? Load : Store, address, 1);
    }
  }
  counts_[Event::EstimatedCycles] += std::ranges::all_of(operands, is_read) ? elements : elements * size / 32;
}

void ReferenceModels::access_data(const Registers& after) {
  std::vector<ZydisDecodedOperand> operands;
  for (const ZydisDecodedOperand& operand :
       std::span(instruction_.operands, instruction_.info.operand_count)) {
    if (operand.type == ZYDIS_OPERAND_TYPE_MEMORY) operands.push_back(operand);
  }
  std::stable_partition(operands.begin(), operands.end(), is_read);
  constexpr auto kRepeats = ZYDIS_ATTRIB_HAS_REP | ZYDIS_ATTRIB_HAS_REPE | ZYDIS_ATTRIB_HAS_REPNE;
  if ((instruction_.info.attributes & kRepeats) != 0) return access_strings(operands, after);
  for (const ZydisDecodedOperand& operand : operands) access_operand(operand);
}

bool ReferenceModels::misses_direction(uint64_t end, bool taken) {
  const std::array<size_t, 3> lengths{0, geometry_.history / 4, geometry_.history};
  std::vector<int*> weights;
  int sum = 0;
  for (size_t table = 0; table < 3; table++) {
    uint64_t history = 0;
    for (size_t age = 0; age < std::min(lengths[table], outcomes_.size()); age++)
      history += outcomes_[age] ? uint64_t{1} << age : 0;
    weights.push_back(
        &weights_[table][entry_for(end * kHashes[0] + history * kHashes[table], geometry_.branches)]);
    sum += *weights.back();
  }
  outcomes_.push_front(taken);
  const bool missed = (sum > 0) != taken;
  if (missed || std::abs(sum) <= 4) {
    for (int* weight : weights) *weight = taken ? std::min(*weight + 1, 15) : std::max(*weight - 1, -15);
  }
  return missed;
}

bool ReferenceModels::misses_target(uint64_t end, uint64_t to) {
  const uint64_t tag = end * kHashes[0] + path_ * kHashes[1];
  auto& by_path = targets_by_path_[entry_for(tag, geometry_.targets)];
  uint64_t& last = last_targets_[entry_for(end * kHashes[0], geometry_.targets)];
  const bool missed = to != (by_path.first == tag ? by_path.second : last);
  if (missed) by_path = {tag, to};
  last = to;
  path_ = path_ * 65536 + entry_for(to * kHashes[0], 65536);
  return missed;
}

void ReferenceModels::predict(uint64_t to) {
  const ZydisDecodedInstruction& info = instruction_.info;
  const uint64_t end = before_.pc.raw + info.length;
  if (info.meta.category == ZYDIS_CATEGORY_COND_BR) {
    if (misses_direction(end, to != end)) count(Event::ConditionalMisses, 0, 16);
  } else if (info.meta.category == ZYDIS_CATEGORY_RET) {
    if (returns_.front() != to) count(Event::ReturnMisses, 0, 16);
    returns_.push_back(returns_.front());
    returns_.pop_front();
  } else if (instruction_.operands[0].type != ZYDIS_OPERAND_TYPE_IMMEDIATE && misses_target(end, to)) {
    count(Event::IndirectMisses, 0, 16);
  }
  if (info.meta.category != ZYDIS_CATEGORY_CALL) return;
  returns_.push_front(end);
  returns_.pop_back();
}

void ReferenceModels::step(Tracee& tracee) {
  before_ = tracee.registers();
  const counts::Counts events = tracee.next_instruction().events;
  const std::vector<std::byte> code =
      tracee.read(GuestRange::sized(before_.pc, ZYDIS_MAX_INSTRUCTION_LENGTH));
  instruction_ = {};
  ZydisDisassembleIntel(ZYDIS_MACHINE_MODE_LONG_64, before_.pc.raw, code.data(), code.size(), &instruction_);
  if (instruction_.info.meta.category == ZYDIS_CATEGORY_AVX2GATHER) vectors_ = tracee.vector_registers();
  tracee.step();
  if (tracee.has_faulted()) return;
  access(Fetch, before_.pc.raw, std::max<uint64_t>(instruction_.info.length, 1));
  if (events[Event::Loads] + events[Event::Stores] != 0) access_data(tracee.registers());
  if (events[Event::Branches] != 0) predict(tracee.registers().pc.raw);
  if (instruction_.info.mnemonic == ZYDIS_MNEMONIC_SYSCALL) counts_[Event::EstimatedCycles] += 150;
}

}  // namespace skidless::engine::test
