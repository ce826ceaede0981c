#include "comparison.h"

#include <fmt/core.h>

#include <map>
#include <random>

namespace skidless::engine::test {
namespace {

constexpr size_t kMaxFaults = 10'000;

}  // namespace

NativeTrace trace_natively(const Program& program, uint64_t max) {
  const auto tracee = program.start_natively();
  NativeTrace trace{.states = {program.snapshot(*tracee)}};
  ReferenceModels models(kTinyGeometry);
  // A string instruction may have written some bytes before its fault.
  bool has_just_faulted = false;
  while (trace.length() < max && !tracee->next_instruction().is_syscall) {
    NativeStep step(*tracee);
    const size_t memory_before = trace.states.back().memory_digest;
    models.step(*tracee);
    step.simulated = models.counts();
    const Snapshot snapshot = program.snapshot(*tracee);
    (snapshot.fault ? trace.faults : trace.states).push_back(snapshot);
    step.next = snapshot.registers.pc;
    step.changes_memory = snapshot.memory_digest != memory_before && !has_just_faulted;
    has_just_faulted = snapshot.fault.has_value();
    if (!snapshot.fault) {
      trace.steps.push_back(step);
      continue;
    }
    if (trace.faults.size() > kMaxFaults) throw std::runtime_error("the program does nothing but fault");
    Registers resumed = snapshot.registers;
    resumed.pc = {resumed[Program::kResumeReg]};
    tracee->set_registers(resumed);
  }
  trace.end = program.snapshot(*tracee);
  trace.end.fault.reset();
  return trace;
}

Comparison::Comparison(const Program& program, const NativeTrace& trace, const EngineOptions& options)
    : program_(&program),
      trace_(&trace),
      translated_bytes_(program.bytes()),
      engine_({program.code()}, options, program.data()),
      thread_(engine_) {
  restart();
}

void Comparison::restart() {
  program_->restore();
  thread_.restart(program_->first_registers());
  engine_.instruments.attach(thread_.cpu);
  faults_seen_ = 0;
}

void Comparison::switch_to(const Program& program, const NativeTrace& trace) {
  const std::vector<uint8_t> old_bytes = std::exchange(translated_bytes_, program.bytes());
  for (size_t i = 0; i < old_bytes.size(); i++) {
    if (i < translated_bytes_.size() && translated_bytes_[i] == old_bytes[i]) continue;
    engine_.cache.invalidate(GuestRange::sized(program.code().range.start + i, 1));
  }
  program_ = &program;
  trace_ = &trace;
  engine_.code.areas = {program.code()};
  restart();
}

void Comparison::promote(std::optional<uint32_t> seed_of_lies) {
  if (!engine_.cache.makes_hot_traces()) return;
  std::map<GuestAddr, std::vector<BranchSample>> by_branch;
  for (const NativeStep& step : trace_->steps) {
    if (step.kind.events[counts::Event::Branches] != 0)
      by_branch[step.before.pc].push_back({step.before.pc, step.next});
  }
  std::mt19937 random(seed_of_lies.value_or(0));
  for (auto& [pc, samples] : by_branch) {
    const auto branch = engine_.cache.instruction_at(pc);
    if (branch && seed_of_lies && random() % 2 == 0) {
      const std::array targets{branch->target, branch->next(), samples[random() % samples.size()].to,
                               trace_->steps[random() % trace_->steps.size()].next};
      samples = {{pc, targets[random() % targets.size()]}};
      if (random() % 3 == 0) samples.push_back({pc, branch->next()});
    }
    for (uint32_t i = 0; i < BranchProfile::kHot; i++) engine_.cache.add_samples(samples);
  }
  engine_.cache.promote();
}

std::string Comparison::run_until(uint64_t retired) {
  Registers& registers = thread_.cpu.registers;
  while (true) {
    const Stop stop = engine_.instruments.run_until(thread_.cpu, {retired});
    const Snapshot ours = program_->snapshot(thread_, stop);
    const Snapshot& goal = retired <= trace_->length() ? trace_->states[retired] : trace_->end;
    const bool fault_due =
        faults_seen_ < trace_->faults.size() && trace_->faults[faults_seen_].retired() < retired;
    std::string found = differences(fault_due ? trace_->faults[faults_seen_++] : goal, ours, engine_.events);
    if (found.empty()) found = engine_.instruments.difference(std::span(trace_->steps).first(ours.retired()));
    if (!found.empty()) return fmt::format("on the way to {}, {}", retired, found);
    if (!fault_due) {
      const auto reason = retired <= trace_->length() ? Stop::Reason::Deadline : Stop::Reason::Trap;
      return stop.reason == reason ? "" : fmt::format("stopped at {} for the wrong reason", retired);
    }
    registers.pc = {registers[Program::kResumeReg]};
  }
}

std::string Comparison::run_in_hops(uint64_t hop) {
  restart();
  for (uint64_t retired = hop; retired <= trace_->length(); retired += hop) {
    if (std::string found = run_until(retired); !found.empty()) return found;
  }
  return run_to_end();
}

std::string Comparison::stop_everywhere() {
  for (uint64_t retired = 0; retired <= trace_->length(); retired++) {
    restart();
    if (std::string found = run_until(retired); !found.empty()) return found;
  }
  return "";
}

std::string Comparison::run_short_of(counts::Event event, uint64_t count) {
  restart();
  if (!thread_.cpu.hold_short_of(event, count, count)) return "cannot hold";
  const Stop stop = thread_.cpu.run_until(InsnCount::never());
  const uint64_t reached = counts()[event];
  const bool is_near = reached + counts::max_per_instruction(event) >= count;
  if (reached >= count || (!is_near && stop.reason != Stop::Reason::Trap))
    return fmt::format("held short of {} {}, it stopped at {}", count, counts::info(event).name, reached);
  return differences(trace_->states[thread_.cpu.retired().raw], program_->snapshot(thread_, stop),
                     engine_.events);
}

std::string Comparison::stop_short_of_every_count(counts::Event event) {
  restart();
  std::string found = run_to_end();
  const uint64_t total = counts()[event];
  for (uint64_t count = counts::max_per_instruction(event) + 1; count <= total && found.empty(); count++)
    found = run_short_of(event, count);
  return found;
}

std::string Comparison::sample_misses(counts::Event event, uint64_t period) {
  restart();
  Cpu& cpu = thread_.cpu;
  for (uint64_t goal = period; cpu.retired().raw < trace_->length();) {
    const bool is_held = cpu.hold_short_of(event, goal, goal - counts()[event]);
    const InsnCount before = cpu.retired();
    const Stop stop = cpu.run_until(is_held ? InsnCount{trace_->length()} : cpu.retired() + 1);
    if (is_held && counts()[event] >= goal)
      return fmt::format("held short of {} {}, it came to {}", goal, counts::info(event).name,
                         counts()[event]);
    // After a fault, the trace's state for this count is the one before the fault.
    if (stop.reason != Stop::Reason::Fault && cpu.retired() == before) continue;
    while (counts()[event] >= goal) goal += period;
    const Snapshot& expected = stop.reason == Stop::Reason::Fault ? trace_->faults.at(faults_seen_++)
                                                                  : trace_->states[cpu.retired().raw];
    Snapshot ours = program_->snapshot(thread_, stop);
    std::string found = differences(expected, ours, engine_.events);
    if (found.empty()) found = engine_.instruments.difference(std::span(trace_->steps).first(ours.retired()));
    if (!found.empty()) return found;
    if (stop.reason == Stop::Reason::Fault) cpu.registers.pc = {cpu.registers[Program::kResumeReg]};
  }
  return "";
}

std::string compare_every_way(const Program& program, const NativeTrace& trace) {
  for (EngineOptions options :
       {EngineOptions{.events = {}}, EngineOptions{}, EngineOptions{.instruments = kAllInstruments}}) {
    for (const bool amd : {false, true}) {
      options.amd = amd;
      Comparison comparison(program, trace, options);
      std::string found = comparison.run_to_end();
      if (found.empty()) found = comparison.run_in_hops(InsnCount::never().raw);
      if (found.empty()) found = comparison.stop_everywhere();
      if (found.empty() && comparison.cache().makes_hot_traces()) {
        comparison.promote();
        found = comparison.run_in_hops(InsnCount::never().raw);
        if (found.empty()) found = comparison.stop_everywhere();
      }
      if (!found.empty())
        return fmt::format("with events {:#x}, instruments {:#x} and amd {}, {}", options.events.bits,
                           options.instruments.bits, amd, found);
    }
  }
  return "";
}

std::string compare_everywhere(std::string_view text) {
  for (const Placement placement : kPlacements) {
    for (const Code code : {Code::ReadOnly, Code::Writable}) {
      const Program program(text, placement, code);
      const std::string found = compare_every_way(program, trace_natively(program));
      if (!found.empty())
        return fmt::format("{} code, {}", code == Code::Writable ? "writable" : "read-only", found);
    }
  }
  return "";
}

}  // namespace skidless::engine::test
