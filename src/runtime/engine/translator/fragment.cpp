#include "runtime/engine/translator/fragment.h"

#include <algorithm>

namespace skidless::engine {
namespace {

bool continues_after(const Instruction& instruction, EntryKind kind) {
  if (instruction.flow == Flow::Plain) return true;
  return !is_step(kind) && (instruction.is_conditional() || instruction.is_call());
}

// Changing code verifies its own bytes, so it shares none.
bool can_share(const FragmentRequest& request) {
  return request.known != nullptr && !request.may_change && !is_step(request.kind);
}

bool is_known_call(const Instruction& instruction, const FragmentRequest& request) {
  return instruction.is_call() && can_share(request) &&
         request.known->has_entry(instruction.pc, EntryKind::CallSite);
}

bool can_follow(const Instruction& jump, const InstrumentationList& instrumentation,
                const FragmentRequest& request) {
  return jump.flow == Flow::Jump && can_share(request) &&
         !instrumentation.any(&Instrumentation::Traits::sees_every_branch) && jump.target >= jump.next() &&
         jump.target - request.pc < request.bytes.size() &&
         !request.known->has_entry(jump.target, EntryKind::Direct);
}

// Turns the instruction into a trap if the runtime must see the thread before it. A step then runs it.
Instruction with_stop(const Instruction& instruction, const InstrumentationList& instrumentation,
                      EntryKind kind) {
  const bool is_requested =
      !is_step(kind) && std::ranges::any_of(instrumentation.all(), [&](Instrumentation* each) {
        return each->stops_before(instruction);
      });
  if (!is_requested && (!instruction.stores_x87_pointer || kind == EntryKind::Step1)) return instruction;
  return {.pc = instruction.pc,
          .bytes = instruction.bytes,
          .trap = {is_requested ? TrapKind::Requested : TrapKind::X87Pointer, instruction.length},
          .flow = Flow::Trap,
          .length = instruction.length};
}

Result<std::monostate, DecodeError> decode_fragment(const Decoder& decoder,
                                                    const InstrumentationList& instrumentation,
                                                    const FragmentRequest& request, Fragment& fragment) {
  const size_t limit = is_step(request.kind) ? step_length(request.kind) : kMaxFragmentInstructions;
  fragment.instructions.clear();
  fragment.end = request.pc;
  fragment.ends_with_known_call = false;
  GuestAddr pc = request.pc;
  for (size_t weight = 0; weight < limit;) {
    const auto instruction = decoder.decode(request.bytes.subspan(pc - request.pc), pc, request.may_change);
    if (!instruction && fragment.instructions.empty()) return instruction.error();
    if (!instruction) break;
    // It starts a fragment, whose translation then shows that the guest has reached one.
    if (instruction->is_from_host && !fragment.instructions.empty() &&
        !fragment.instructions.front().is_from_host)
      break;
    weight += instruction->weight;
    if (weight > limit && !fragment.instructions.empty()) break;
    const Instruction& taken =
        fragment.instructions.emplace_back(with_stop(*instruction, instrumentation, request.kind));
    pc = fragment.end = taken.next();
    fragment.ends_with_known_call = is_known_call(taken, request);
    if (can_follow(taken, instrumentation, request)) {
      pc = taken.target;
    } else if (fragment.ends_with_known_call || !continues_after(taken, request.kind)) {
      break;
    }
  }
  return {};
}

bool is_followed_jump(const std::vector<Instruction>& instructions, size_t index) {
  return instructions[index].flow == Flow::Jump && index + 1 < instructions.size();
}

// The index of the instruction that `branch` goes to, if that is in the fragment.
uint8_t target_of(const Instruction& branch, const std::vector<Instruction>& instructions) {
  if (!branch.is_conditional() && branch.flow != Flow::Jump) return Block::kNone;
  if (branch.target < instructions.front().pc || branch.target > instructions.back().pc) return Block::kNone;
  const auto found = std::ranges::lower_bound(instructions, branch.target, {}, &Instruction::pc);
  return found->pc == branch.target ? static_cast<uint8_t>(found - instructions.begin()) : Block::kNone;
}

void split_into_blocks(Fragment& fragment, EntryKind kind) {
  const std::vector<Instruction>& instructions = fragment.instructions;
  std::array<uint8_t, kMaxFragmentInstructions> targets{};
  std::array<uint8_t, kMaxFragmentInstructions> block_of{};
  uint64_t targeted = 0;
  uint64_t loop_heads = 0;
  for (size_t i = 0; i < instructions.size(); i++) {
    targets[i] = is_step(kind) || is_followed_jump(instructions, i)
                     ? Block::kNone
                     : target_of(instructions[i], instructions);
    if (targets[i] == Block::kNone) continue;
    targeted |= uint64_t{1} << targets[i];
    if (targets[i] <= i) loop_heads |= uint64_t{1} << targets[i];
  }

  fragment.blocks.assign(1, {.checks_budget = !is_step(kind)});
  for (size_t i = 0; i < instructions.size(); i++) {
    const auto index = static_cast<uint8_t>(i);
    const bool is_target = (targeted >> i & 1) != 0;
    if (i > 0 &&
        (is_target || (instructions[i - 1].flow != Flow::Plain && !is_followed_jump(instructions, i - 1)))) {
      fragment.blocks.push_back(
          {.first = index, .end = index, .checks_budget = instructions[i - 1].is_call()});
    }
    Block& block = fragment.blocks.back();
    block.is_target |= is_target;
    block.checks_budget |= (loop_heads >> i & 1) != 0;
    block_of[i] = static_cast<uint8_t>(fragment.blocks.size() - 1);
    if (instructions[i].flow != Flow::Trap) block.end++;
  }
  // A return must land on a block, though the fragment ends with the call.
  if (!is_step(kind) && instructions.back().is_call() && !fragment.ends_with_known_call) {
    const auto end = static_cast<uint8_t>(instructions.size());
    fragment.blocks.push_back({.first = end, .end = end, .checks_budget = true});
  }
  for (Block& block : fragment.blocks) {
    if (block.end == block.first || targets[block.end - 1] == Block::kNone) continue;
    block.branch_block = block_of[targets[block.end - 1]];
  }
}

}  // namespace

size_t Fragment::weight_of(const Block& block) const {
  size_t weight = 0;
  for (size_t i = block.first; i < block.end; i++) weight += instructions[i].weight;
  return weight;
}

const Instruction* Fragment::branch_of(const Block& block) const {
  if (block.end == block.first || is_followed_jump(instructions, block.end - 1)) return nullptr;
  const Instruction& last = instructions[block.end - 1];
  return last.flow == Flow::Plain ? nullptr : &last;
}

bool Fragment::is_forwarder() const {
  if (blocks.size() != 1 || weight_of(blocks[0]) > kMaxForwarderWeight) return false;
  const Instruction& jump = instructions.back();
  return jump.flow == Flow::IndirectJump && jump.rip_relative &&
         (instructions.size() == 1 || instructions.front().is_nop);
}

Result<std::monostate, DecodeError> plan_fragment(const Decoder& decoder,
                                                  const InstrumentationList& instrumentation,
                                                  const FragmentRequest& request, Fragment& fragment) {
  if (auto decoded = decode_fragment(decoder, instrumentation, request, fragment); !decoded) return decoded;
  split_into_blocks(fragment, request.kind);
  place_checks(fragment, request.kind);
  return {};
}

}  // namespace skidless::engine
