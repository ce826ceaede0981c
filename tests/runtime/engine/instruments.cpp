#include "instruments.h"
#include "runtime/engine/guest_memory.h"
#include "runtime/engine/modelling/model_log.h"

namespace skidless::engine::test {
namespace {

using counts::Event;

constexpr GuestRange kAllAddresses{{}, {UINT64_MAX}};
constexpr uint64_t kBetweenBreakpoints = 17;

bool any_slot(const counts::Slot& /*slot*/) { return true; }

bool is_return(const Registers& registers) {
  std::array<uint8_t, kLongestInstruction> code{};
  return read_guest_prefix(registers.pc, code.data(), code.size()) != 0 &&
         classify(code, registers).events[Event::Returns] != 0;
}

std::map<std::pair<GuestAddr, Event>, uint64_t> misses_by_address(std::span<const NativeStep> steps) {
  std::map<std::pair<GuestAddr, Event>, uint64_t> misses;
  counts::SimulatedCounts before{};
  for (const NativeStep& step : steps) {
    for (size_t i = 0; i < before.values.size(); i++) {
      const auto event = static_cast<Event>(counts::kBasicEventCount + i);
      if (step.simulated[event] != before[event])
        misses[{step.before.pc, event}] += step.simulated[event] - before[event];
    }
    before = step.simulated;
  }
  return misses;
}

}  // namespace

NativeStep::NativeStep(const Tracee& tracee) : before(tracee.registers()), kind(tracee.next_instruction()) {
  const std::vector<std::byte> code = tracee.read(GuestRange::sized(before.pc, kLongestInstruction));
  const auto operands =
      AccessLog::logged_operands({reinterpret_cast<const uint8_t*>(code.data()), code.size()}, before.pc);
  for (const MemoryOperand& operand : operands) access_log.push_back(operand.range(before).start.raw);
  if (!operands.empty())
    access_log.push_back(uint64_t{operands.size()} << AccessLog::kCountShift | before.pc.raw);
}

void Instruments::add_to(CodeCache& cache, GuestRange code, GuestRange data) {
  cache_ = &cache;
  for (GuestAddr pc = code.start; pc < code.end; pc = pc + kBetweenBreakpoints) checks_.code.insert(pc);
  checks_.watch({data, code}, {});
  const std::array<Instrumentation*, 7> all{&branch_log(), &call_log(), &accesses_, &model_log(),
                                            &blocks_,      &checks_,    &stops_};
  for (size_t i = 0; i < all.size(); i++) {
    if (set_.has(static_cast<Instrument>(i))) cache.add(*all[i]);
  }
}

void Instruments::attach(Cpu& cpu) {
  cpu_ = &cpu;
  cpu.set_geometry(kTinyGeometry);
  cpu.set_reader(branch_log(), static_cast<BranchObserver*>(this));
  cpu.set_reader(call_log(), static_cast<CallObserver*>(this));
  cpu.set_reader(accesses_, &accesses_);
  if (cache_ != nullptr) blocks_.take(*cache_, kAllAddresses, any_slot);
  accesses_.words.clear();
  branches_.clear();
  return_slots_.clear();
  faulting_returns_.clear();
  executed_.clear();
  missed_.clear();
  stepped_at_.clear();
}

Stop Instruments::run_until(Cpu& cpu, InsnCount deadline) {
  for (bool steps = false;;) {
    const InsnCount limit = steps ? cpu.retired() + 1 : deadline;
    if (limit == cpu.retired() + 1) stepped_at_.insert(cpu.retired().raw);
    const Stop stop = cpu.run_until(limit);
    if (stop.reason == Stop::Reason::Fault && is_return(cpu.registers))
      faulting_returns_[cpu.retired().raw] = {cpu.registers[Reg::Rsp]};
    steps = stop.reason == Stop::Reason::DebugCheck || stop.is_requested();
    if (!steps && (stop.reason != Stop::Reason::Deadline || cpu.retired() == deadline)) return stop;
  }
}

// The log cannot tell whether a conditional branch to the next instruction was taken.
bool Instruments::has_right_branches(std::span<const NativeStep> steps) const {
  std::vector<std::pair<GuestAddr, GuestAddr>> expected;
  for (const NativeStep& step : steps) {
    const bool is_unknown =
        step.kind.events[Event::ConditionalBranches] != 0 && step.next == step.before.pc + step.kind.length;
    if (step.kind.events[Event::TakenBranches] != 0 && !is_unknown)
      expected.emplace_back(step.before.pc, step.next);
  }
  return branches_ == expected;
}

// The log does not see every move of %rsp, so it may keep a slot that was popped without a return. Of the
// returns between two calls it keeps the last, even one that faults.
bool Instruments::has_right_calls(std::span<const NativeStep> steps) const {
  std::set<GuestAddr> surely_live;
  std::set<GuestAddr> maybe_live;
  std::set<GuestAddr> at_last_call;
  const auto drop_below = [](std::set<GuestAddr>& slots, GuestAddr sp) {
    slots.erase(slots.begin(), slots.lower_bound(sp));
  };
  const auto return_from = [&](GuestAddr sp) { drop_below(maybe_live = at_last_call, sp + 8); };
  for (size_t i = 0; i <= steps.size(); i++) {
    if (const auto fault = faulting_returns_.find(i); fault != faulting_returns_.end()) {
      return_from(fault->second);
      drop_below(surely_live, fault->second + 8);
    }
    if (i == steps.size()) break;
    const GuestAddr sp{steps[i].before[Reg::Rsp]};
    const bool returns = steps[i].kind.events[Event::Returns] != 0;
    drop_below(surely_live, returns ? sp + 8 : sp);
    if (returns) return_from(sp);
    if (steps[i].kind.events[Event::Calls] == 0) continue;
    surely_live.insert(sp - 8);
    maybe_live.insert(sp - 8);
    at_last_call = maybe_live;
  }
  drop_below(surely_live, {cpu_->registers[Reg::Rsp]});
  return std::ranges::includes(return_slots_, surely_live) &&
         std::ranges::includes(maybe_live, return_slots_);
}

bool Instruments::has_right_accesses(std::span<const NativeStep> steps) const {
  std::vector<uint64_t> expected;
  for (const NativeStep& step : steps)
    expected.insert(expected.end(), step.access_log.begin(), step.access_log.end());
  return accesses_.words == expected;
}

bool Instruments::has_right_counts(std::span<const NativeStep> steps) {
  for (const ExecutedByThread& thread : blocks_.take(*cache_, kAllAddresses, any_slot)) {
    for (const Executed& executed : thread.instructions) executed_[executed.pc] += executed.times;
    for (const models::Miss& miss : thread.misses) missed_[{miss.pc, miss.event}] += miss.amount;
  }
  std::map<GuestAddr, int64_t> expected;
  for (const NativeStep& step : steps) expected[step.before.pc]++;
  return executed_ == expected && (!set_.has(Instrument::ModelLog) || missed_ == misses_by_address(steps));
}

std::string Instruments::difference_in_models(std::span<const NativeStep> steps) const {
  const counts::SimulatedCounts expected = steps.empty() ? counts::SimulatedCounts{} : steps.back().simulated;
  return differences(expected, cpu_->slot().simulated);
}

bool Instruments::has_stopped_for_each_check(std::span<const NativeStep> steps) const {
  for (size_t i = 0; i < steps.size(); i++) {
    if ((steps[i].changes_memory || checks_.code.contains(steps[i].before.pc)) && !stepped_at_.contains(i))
      return false;
  }
  return true;
}

std::string Instruments::difference(std::span<const NativeStep> steps) {
  if (set_.has(Instrument::BranchLog) && !has_right_branches(steps)) return "the branch log is wrong";
  if (set_.has(Instrument::CallLog) && !has_right_calls(steps)) return "the call log is wrong";
  if (set_.has(Instrument::AccessLog) && !has_right_accesses(steps)) return "the access log is wrong";
  if (set_.has(Instrument::BlockCounts) && !has_right_counts(steps)) return "the block counts are wrong";
  if (set_.has(Instrument::DebugChecks) && !has_stopped_for_each_check(steps))
    return "a breakpoint or watchpoint was missed";
  return set_.has(Instrument::ModelLog) ? difference_in_models(steps) : "";
}

}  // namespace skidless::engine::test
