#include "runtime/engine/translator/fragment.h"

namespace skidless::engine {
namespace {

// Where only the carry flag lives, a check is still cheap, but an addition in memory is not.
uint8_t flag_spot_of(const Fragment& fragment, const Block& block, bool checks) {
  uint8_t second_best = Block::kNone;
  for (size_t i = block.first, delay = 0; i < block.end; i++) {
    const Instruction& instruction = fragment.instructions[i];
    delay += instruction.weight;
    if (checks && delay > kMaxCheckDelay) break;
    if (instruction.uses_counter_reg || instruction.uses_gs) continue;
    if (instruction.redefines_flags) return static_cast<uint8_t>(i);
    if (checks && instruction.redefines_all_but_carry) second_best = static_cast<uint8_t>(i);
  }
  return second_best;
}

bool has_cheap_check(const Fragment& fragment, const Block& block) {
  return flag_spot_of(fragment, block, true) != Block::kNone;
}

// Whether the block runs straight into a call, an indirect jump or a trap. The target or the runtime then
// checks.
bool leads_to_check(const Fragment& fragment, const Block& block) {
  const Instruction* branch = fragment.branch_of(block);
  const bool calls = branch != nullptr && branch->is_call();
  if (fragment.weight_of(block) - (calls ? branch->weight : 0) > kMaxCheckDelay) return false;
  if (branch != nullptr) return calls || branch->flow == Flow::IndirectJump;
  return block.end < fragment.instructions.size() && fragment.instructions[block.end].flow == Flow::Trap;
}

// The same for blocks that a hot trace runs straight through, from `from` to the one that it returns.
std::optional<size_t> stretch_to_check(const Fragment& fragment, size_t from) {
  Block stretch = fragment.blocks[from];
  size_t last = from;
  while (fragment.runs_straight_into(last + 1)) stretch.end = fragment.blocks[++last].end;
  return leads_to_check(fragment, stretch) ? std::optional(last) : std::nullopt;
}

bool runs_into_check(const Fragment& fragment, size_t index) {
  return index + 1 < fragment.blocks.size() && fragment.branch_of(fragment.blocks[index]) == nullptr &&
         fragment.blocks[index + 1].checks_budget;
}

// How far the thread may have run unchecked when it gets to a block.
enum class Arrival : uint8_t {
  Branch,  // to the end of a fragment
  Return,  // and through blocks that put their check off
  Callee,  // and through one that left it to the callee
};

// Moves the check of the block `from` to the first later one where it is cheap, or to where they leave.
void put_off(Fragment& fragment, size_t from, Arrival arrival) {
  std::vector<Block>& blocks = fragment.blocks;
  size_t weight = 0;
  size_t furthest_target = 0;
  size_t next = from;
  while (true) {
    const Block& block = blocks[next++];
    const Instruction* branch = fragment.branch_of(block);
    weight += fragment.weight_of(block);
    if (weight > kMaxPutOff || block.branch_block < next) return;
    if (branch != nullptr && !branch->is_conditional() && branch->flow != Flow::Jump &&
        (branch->flow != Flow::Return || arrival != Arrival::Branch)) {
      return;
    }
    if (block.branch_block != Block::kNone)
      furthest_target = std::max<size_t>(furthest_target, block.branch_block);
    if (next == blocks.size()) break;
    if (furthest_target > next) continue;
    if (arrival == Arrival::Branch && leads_to_check(fragment, blocks[next])) break;
    if (has_cheap_check(fragment, blocks[next])) {
      blocks[next].checks_budget = true;
      break;
    }
  }
  for (size_t i = from; i < next; i++) blocks[i].owes_check = true;
  blocks[from].checks_budget = false;
}

Arrival arrival_at(const Fragment& fragment, size_t index, EntryKind kind) {
  if (index == 0 && (kind == EntryKind::Call || kind == EntryKind::Indirect)) return Arrival::Callee;
  const Instruction* before = index == 0 ? nullptr : fragment.branch_of(fragment.blocks[index - 1]);
  const bool is_landing = index == 0 ? kind == EntryKind::Return : before != nullptr && before->is_call();
  return is_landing ? Arrival::Return : Arrival::Branch;
}

}  // namespace

void place_checks(Fragment& fragment, EntryKind kind) {
  // A check that has been put off, here or elsewhere, stays where it has come to.
  size_t settled = kind == EntryKind::Checked ? 1 : 0;
  for (size_t i = 0; i < fragment.blocks.size(); i++) {
    Block& block = fragment.blocks[i];
    if (i > 0 && fragment.blocks[i - 1].owes_check) settled = i + 1;
    if (block.checks_budget && i >= settled) {
      const Arrival arrival = arrival_at(fragment, i, kind);
      const bool may_leave_it =
          arrival != Arrival::Callee || (kind == EntryKind::Call && fragment.is_forwarder());
      if (const auto last = may_leave_it ? stretch_to_check(fragment, i) : std::nullopt) {
        block.checks_budget = false;
        for (size_t each = i; each < *last; each++) fragment.blocks[each].owes_check = true;
      } else if (!has_cheap_check(fragment, block) || runs_into_check(fragment, i)) {
        put_off(fragment, i, arrival);
      }
    }
    block.flag_spot = flag_spot_of(fragment, block, block.checks_budget);
  }
}

}  // namespace skidless::engine
