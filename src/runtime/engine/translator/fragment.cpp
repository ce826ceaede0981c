#include "runtime/engine/translator/fragment.h"

#include <algorithm>
#include <bitset>

namespace skidless::engine {
namespace {

// The index of the instruction that the one at `index` branches to, if it does so within the fragment.
uint8_t target_of(const Fragment& fragment, size_t index) {
  const Instruction& branch = fragment.instructions[index];
  const Course& course = fragment.courses[index];
  if ((!branch.is_conditional() && branch.flow != Flow::Jump) || course.is_inlined || course.is_rarely_taken)
    return Block::kNone;
  // Most targets are elsewhere, and the order of addresses shows that without a search.
  const GuestRange in_order{fragment.instructions.front().pc, fragment.end};
  if (!fragment.is_hot_trace && !in_order.contains(branch.target)) return Block::kNone;
  return fragment.index_of(branch.target, course.frame);
}

// A hot trace can be longer than the way from one check to the next may be.
void add_checks_by_distance(Fragment& fragment) {
  std::array<size_t, kMaxTraceInstructions + 2> unchecked{};
  for (size_t i = 0; i < fragment.blocks.size(); i++) {
    Block& block = fragment.blocks[i];
    const size_t weight = fragment.weight_of(block);
    block.checks_budget |= unchecked[i] + weight > kMaxFragmentInstructions;
    const size_t at_end = (block.checks_budget ? 0 : unchecked[i]) + weight;
    unchecked[i + 1] = std::max(unchecked[i + 1], at_end);
    if (block.branch_block != Block::kNone)
      unchecked[block.branch_block] = std::max(unchecked[block.branch_block], at_end);
  }
}

}  // namespace

void split_into_blocks(Fragment& fragment, EntryKind kind) {
  const std::vector<Instruction>& instructions = fragment.instructions;
  std::array<uint8_t, kMaxTraceInstructions> targets{};
  std::array<uint8_t, kMaxTraceInstructions> block_of{};
  std::bitset<kMaxTraceInstructions> targeted;
  std::bitset<kMaxTraceInstructions> loop_heads;
  for (size_t i = 0; i < instructions.size(); i++) {
    targets[i] = is_step(kind) ? Block::kNone : target_of(fragment, i);
    if (targets[i] == Block::kNone) continue;
    targeted.set(targets[i]);
    if (targets[i] <= i) loop_heads.set(targets[i]);
  }

  fragment.blocks.assign(1, {.checks_budget = !is_step(kind)});
  for (size_t i = 0; i < instructions.size(); i++) {
    const auto index = static_cast<uint8_t>(i);
    const Instruction* branch = fragment.branch_of(fragment.blocks.back());
    const size_t length = i - fragment.blocks.back().first;
    if (branch != nullptr || (targeted[i] && i > 0) || length == kMaxFragmentInstructions) {
      fragment.blocks.push_back(
          {.first = index, .end = index, .checks_budget = branch != nullptr && branch->is_call()});
    }
    Block& block = fragment.blocks.back();
    block.is_target |= targeted[i];
    block.checks_budget |= loop_heads[i];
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
  if (fragment.is_hot_trace) add_checks_by_distance(fragment);
}

uint8_t Fragment::index_of(GuestAddr pc, uint8_t frame) const {
  for (size_t i = 0; i < instructions.size(); i++) {
    if (instructions[i].pc == pc && courses[i].frame == frame) return static_cast<uint8_t>(i);
  }
  return Block::kNone;
}

size_t Fragment::weight_of(const Block& block) const {
  size_t weight = 0;
  for (size_t i = block.first; i < block.end; i++) weight += instructions[i].weight;
  return weight;
}

const Instruction* Fragment::branch_of(const Block& block) const {
  if (block.end == block.first || courses[block.end - 1].is_inlined) return nullptr;
  const Instruction& last = instructions[block.end - 1];
  return last.flow == Flow::Plain ? nullptr : &last;
}

bool Fragment::is_guarded(size_t index) const {
  const Flow flow = instructions[index].flow;
  return courses[index].is_inlined && flow != Flow::Jump && flow != Flow::Call;
}

bool Fragment::runs_straight_into(size_t block_index) const {
  if (block_index == blocks.size()) return false;
  const Block& block = blocks[block_index];
  return courses[block.first - 1].is_rarely_taken && !block.is_target && !block.checks_budget;
}

GuestRange Fragment::extent() const {
  return {std::ranges::min_element(instructions, {}, &Instruction::pc)->pc,
          std::ranges::max_element(instructions, {}, &Instruction::next)->next()};
}

bool Fragment::is_forwarder() const {
  if (blocks.size() != 1 || weight_of(blocks[0]) > kMaxForwarderWeight) return false;
  const Instruction& jump = instructions.back();
  return jump.flow == Flow::IndirectJump && jump.rip_relative && !courses.back().is_inlined &&
         (instructions.size() == 1 || instructions.front().is_nop);
}

}  // namespace skidless::engine
