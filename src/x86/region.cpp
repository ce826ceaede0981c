#include "x86/region.h"

#include <algorithm>

namespace skidless::x86 {
namespace {

bool continues_after(const Instruction& instruction, EntryKind kind) {
  if (instruction.flow == Flow::Plain) return true;
  return !is_step(kind) && (instruction.is_conditional() || instruction.is_call());
}

bool is_known_call(const Instruction& instruction, const RegionRequest& request) {
  // Changing code verifies its own bytes, so it shares none.
  if (!instruction.is_call() || request.known_calls == nullptr || request.may_change) return false;
  return !is_step(request.kind) && request.known_calls->is_translated(instruction.pc);
}

Instruction with_probe(const Instruction& instruction, const RegionRequest& request) {
  if (request.probes == nullptr || is_step(request.kind) || !request.probes->wants(instruction))
    return instruction;
  return {.pc = instruction.pc,
          .bytes = instruction.bytes,
          .trap = {TrapKind::Probe, instruction.length},
          .flow = Flow::Trap,
          .length = instruction.length};
}

Result<std::monostate, DecodeError> decode_region(const Decoder& decoder, const RegionRequest& request,
                                                  Region& region) {
  const size_t limit = is_step(request.kind) ? step_length(request.kind) : kMostRegionInstructions;
  region.instructions.clear();
  region.end = request.pc;
  region.ends_at_known_call = false;
  for (size_t weight = 0; weight < limit;) {
    const auto instruction =
        decoder.decode(request.bytes.subspan(region.end - request.pc), region.end, request.may_change);
    if (!instruction && region.instructions.empty()) return instruction.error();
    if (!instruction) break;
    if (is_known_call(*instruction, request)) {
      region.ends_at_known_call = true;
      break;
    }
    weight += instruction->weight;
    if (weight > limit && !region.instructions.empty()) break;
    region.instructions.push_back(with_probe(*instruction, request));
    region.end = instruction->next();
    if (!continues_after(region.instructions.back(), request.kind)) break;
  }
  return {};
}

// The index of the instruction that `branch` goes to, if that is in the region.
uint8_t target_of(const Instruction& branch, const std::vector<Instruction>& instructions) {
  if (!branch.is_conditional() && branch.flow != Flow::Jump) return Block::kNone;
  if (branch.target < instructions.front().pc || branch.target > instructions.back().pc) return Block::kNone;
  const auto found = std::ranges::lower_bound(instructions, branch.target, {}, &Instruction::pc);
  return found->pc == branch.target ? static_cast<uint8_t>(found - instructions.begin()) : Block::kNone;
}

void split_into_blocks(Region& region, EntryKind kind) {
  const std::vector<Instruction>& instructions = region.instructions;
  std::array<uint8_t, kMostRegionInstructions> targets{};
  std::array<uint8_t, kMostRegionInstructions> block_of{};
  uint64_t targeted = 0;
  uint64_t loop_heads = 0;
  for (size_t i = 0; i < instructions.size(); i++) {
    targets[i] = is_step(kind) ? Block::kNone : target_of(instructions[i], instructions);
    if (targets[i] == Block::kNone) continue;
    targeted |= uint64_t{1} << targets[i];
    if (targets[i] <= i) loop_heads |= uint64_t{1} << targets[i];
  }

  region.blocks.assign(1, {.checks_budget = !is_step(kind)});
  for (size_t i = 0; i < instructions.size(); i++) {
    const auto index = static_cast<uint8_t>(i);
    const bool is_target = (targeted >> i & 1) != 0;
    if (i > 0 && (is_target || instructions[i].is_call() || instructions[i - 1].flow != Flow::Plain)) {
      region.blocks.push_back({.first = index, .end = index, .checks_budget = instructions[i - 1].is_call()});
    }
    Block& block = region.blocks.back();
    block.is_target |= is_target;
    block.checks_budget |= (loop_heads >> i & 1) != 0;
    block_of[i] = static_cast<uint8_t>(region.blocks.size() - 1);
    if (instructions[i].flow != Flow::Trap) block.end++;
  }
  // A return must land on a block, though the region ends with the call.
  if (!is_step(kind) && !instructions.empty() && instructions.back().is_call()) {
    const auto end = static_cast<uint8_t>(instructions.size());
    region.blocks.push_back({.first = end, .end = end, .checks_budget = true});
  }
  for (Block& block : region.blocks) {
    if (block.end == block.first || targets[block.end - 1] == Block::kNone) continue;
    block.branch_block = block_of[targets[block.end - 1]];
  }
}

// Whether the block runs straight into a call, an indirect jump or a trap. The target or the runtime then
// checks.
bool leads_to_check(const Region& region, const Block& block) {
  if (region.weight_of(block) > kMostCheckDelay) return false;
  if (block.end > block.first && region.instructions[block.end - 1].flow != Flow::Plain) {
    const Instruction& branch = region.instructions[block.end - 1];
return branch.is_call() || branch.flow == Flow::IndirectJump;
  }
  if (block.end == region.instructions.size()) return region.ends_at_known_call;
  return region.instructions[block.end].is_call() || region.instructions[block.end].flow == Flow::Trap;
}

void place_checks(Region& region, EntryKind kind) {
  for (Block& block : region.blocks) {
    const bool callee =
        &block == region.blocks.data() && (kind == EntryKind::Indirect || (kind == EntryKind::Call && !region.is_forwarder()));
    if (block.checks_budget && !callee && leads_to_check(region, block)) block.checks_budget = false;
    for (size_t i = block.first, delay = 0; i < block.end && block.flag_spot == Block::kNone; i++) {
      const Instruction& instruction = region.instructions[i];
      delay += instruction.weight;
      if (block.checks_budget && delay > kMostCheckDelay) break;
      if (instruction.redefines_flags && !instruction.uses_counter_reg && !instruction.uses_gs) {
        block.flag_spot = static_cast<uint8_t>(i);
      }
    }
  }
}

}  // namespace

size_t Region::weight_of(const Block& block) const {
  size_t weight = 0;
  for (size_t i = block.first; i < block.end; i++) weight += instructions[i].weight;
  return weight;
}

bool Region::is_forwarder() const {
  if (blocks.size() != 1 || instructions.empty() || weight_of(blocks[0]) > kMostForwarderWeight) return false;
  const Instruction& jump = instructions.back();
  return jump.flow == Flow::IndirectJump && jump.rip_relative &&
         (instructions.size() == 1 || instructions.front().is_endbr);
}

Result<std::monostate, DecodeError> plan_region(const Decoder& decoder, const RegionRequest& request,
                                                Region& region) {
  if (auto decoded = decode_region(decoder, request, region); !decoded) return decoded;
  split_into_blocks(region, request.kind);
  place_checks(region, request.kind);
  return {};
}

}  // namespace skidless::x86
