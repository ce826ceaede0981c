#include "runtime/engine/modelling/thread_models.h"

#include <algorithm>
#include <bit>

#include "base/fatal.h"
#include "runtime/engine/guest_memory.h"
#include "runtime/engine/modelling/gates.h"
#include "runtime/engine/modelling/irregular_accesses.h"
#include "runtime/models/penalties.h"

namespace skidless::engine {
namespace {

// There is room for the instruction that faults, and for the run that has not begun.
constexpr size_t kMaxRuns = ThreadModels::kInstructions + 2;
constexpr size_t kMaxAccesses = 2 * kMaxRuns + UINT8_MAX;
constexpr size_t kAccessesOffset = kMaxRuns * sizeof(models::Run);

static_assert(counts::kMaxCyclesOfWork + models::penalty::kSystemCall + models::penalty::kMiss.back() +
                  models::penalty::kTlbMiss <=
              counts::max_per_instruction(counts::Event::EstimatedCycles));

bool may_access_memory(const Trap& trap) {
  return trap.kind >= TrapKind::SegmentLimit && trap.kind <= TrapKind::Xrstor;
}

// Of a run's accesses, those that it has not logged yet are still zero.
size_t count_before(const models::Access* first, const models::Run& run, uint64_t offset) {
  size_t count = 0;
  while (count < run.accesses && first[count].word != 0 && first[count].offset() < offset) count++;
  return count;
}

}  // namespace

ThreadModels::ThreadModels(const counts::Geometry& geometry, counts::Slot& slot, bool keeps_misses)
    : counts_(slot.simulated), simulator_(geometry, slot.simulated, kMaxRuns, kMaxAccesses) {
  auto logs = Mapping::anonymous(kAccessesOffset + kMaxAccesses * sizeof(models::Access));
  if (!logs) exit_with(logs.error());
  logs_ = std::move(*logs);
  if (keeps_misses) simulator_.misses = &misses;
  slot.round_work_down();
}

models::Access* ThreadModels::accesses() const {
  return reinterpret_cast<models::Access*>(logs_.data() + kAccessesOffset);
}

uint64_t ThreadModels::credit_after(counts::EventSet events) const {
  uint64_t credit = UINT64_MAX;
  for (const auto& [event, count] : holds_) {
    if (event == counts::Event::EstimatedCycles) continue;
    uint64_t reached = 0;
    counts::parts_of(event).for_each(
        [&](counts::Event part) { reached += counts_[part] + (events.has(part) ? 1 : 0); });
    credit = std::min(credit, count - std::min(count, reached));
  }
  return credit;
}

void ThreadModels::start(ModelWords& words, const Registers& registers, std::span<const Hold> holds) {
  words_ = &words;
  holds_ = holds;
  before_ = registers;
  has_closed_a_gate_ = false;
  instructions_done_ = 0;
  words.gate_owner = this;
  words.gate_routine = reinterpret_cast<const void*>(&skidless_gate);
  words.run_cursor = next_run_ = runs();
  words.access_cursor = next_access_ = accesses();
  words.credit = std::max<uint64_t>(credit_after({}), 1);
}

// The runs before `last`, and of that one the instructions before `offset`. It stays in the log for the rest.
// To fetch its lines a second time changes nothing.
void ThreadModels::simulate_up_to(models::Run* last, uint64_t offset) {
  if (next_run_ != last) {
    const auto [instructions, accesses] = simulator_.simulate({next_run_, last}, next_access_);
    instructions_done_ += instructions;
    next_access_ += accesses;
    next_run_ = last;
  }
  if (offset == 0) return;
  models::Run part = *last;
  part.is_conditional = part.has_target = 0;
  part.accesses = static_cast<uint8_t>(count_before(next_access_, part, offset));
  simulator_.simulate({&part, 1}, next_access_);
  last->accesses -= part.accesses;
  next_access_ += part.accesses;
}

void ThreadModels::simulate_through(uint64_t retired, GuestAddr pc) {
  models::Run* last = next_run_;
  uint64_t done = instructions_done_;
  while (done + last->instructions <= retired) done += last++->instructions;
  simulate_up_to(last, done < retired ? pc.raw + 1 - last->start : 0);
}

// The thread may have left at the start of the last run, in its middle or behind it. Only the count says
// which, since a run can branch into itself.
void ThreadModels::finish(uint64_t retired, const Registers& registers, const VectorState& vectors) {
  auto* const end = static_cast<models::Run*>(std::exchange(words_->run_cursor, runs()));
  if (end == runs()) return;
  models::Run* const last = end - 1;
  simulate_up_to(last, 0);
  const uint64_t in_last = retired - instructions_done_;
  if (in_last > last->instructions) internal_error("the model log is out of step with the count");
  if (in_last == last->instructions) {
    *end = {.start = registers.pc.raw};
    simulate_up_to(end, 0);
    if (last->is_irregular) simulate_irregular_accesses(before_, registers, vectors, simulator_);
  } else if (in_last != 0) {
    simulate_up_to(last, registers.pc.raw - last->start);
  }
  std::fill(accesses(), static_cast<models::Access*>(words_->access_cursor), models::Access{});
}

counts::EventSet ThreadModels::foresee(const models::Run& run, uint64_t offset) const {
  const std::span<const models::Access> own(next_access_, count_before(next_access_, run, offset + 1));
  counts::EventSet events =
      simulator_.foresee(GuestRange::sized({run.start}, offset == 0 ? run.size : 0), own);
  std::optional<uint64_t> to;
  switch (std::bit_cast<Gate>(words_->gate).branch) {
    case Gate::Branch::None: return events;
    case Gate::Branch::IsTakenIfOutcome:
      to = (words_->branch_outcome & 0xff) != 0 ? run.start : run.end();
      break;
    case Gate::Branch::GoesToOutcome: to = words_->branch_outcome; break;
    case Gate::Branch::GoesWhereItLoads: to = read_guest<uint64_t>({own[0].first()}); break;
    case Gate::Branch::Unknown: break;
  }
  events.bits |= simulator_.foresee_branch(run, to).bits;
  return events;
}

uint64_t ThreadModels::at_gate() {
  if (holds_.empty()) return UINT64_MAX;
  const auto gate = std::bit_cast<Gate>(words_->gate);
  models::Run* const run = static_cast<models::Run*>(words_->run_cursor) - 1;
  uint64_t credit = 0;
  // To keep a miss may take the heap, and so libc.
  if (!run->is_irregular && simulator_.misses == nullptr) {
    const auto offset = static_cast<uint16_t>(gate.pc - run->start);
    simulate_up_to(run, offset);
    credit = credit_after(foresee(*run, offset));
  }
  has_closed_a_gate_ = credit == 0;
  return credit;
}

bool ThreadModels::may_reach_a_hold(const Trap& trap, GuestAddr pc) const {
  if (holds_.empty()) return false;
  return may_access_memory(trap) ||
         credit_after(simulator_.foresee(GuestRange::sized(pc, trap.length), {})) == 0;
}

void ThreadModels::retire(const Trap& trap, const Registers& registers, const VectorState& vectors) {
  simulator_.access(registers.pc, models::Source::Fetch, GuestRange::sized(registers.pc, trap.length));
  if (may_access_memory(trap)) simulate_irregular_accesses(registers, registers, vectors, simulator_);
  if (trap.kind == TrapKind::Syscall || trap.kind == TrapKind::Interrupt)
    simulator_.stall(registers.pc, models::penalty::kSystemCall);
}

extern "C" uint64_t skidless_at_gate(ThreadModels* models) { return models->at_gate(); }

}  // namespace skidless::engine
