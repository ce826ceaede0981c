#include "runtime/tools/profile/sampler.h"

#include "common/perf/attributes.h"
#include "runtime/engine/guest_memory.h"
#include "runtime/guest/sampled_state.h"

namespace skidless::profile {
namespace {

using counts::Event;

constexpr pmu::BranchFilter kAllBranches{.kinds = {UINT32_MAX}};

uint64_t thread_cpu_time() {
  timespec used{};
  sys::call(SYS_clock_gettime, CLOCK_THREAD_CPUTIME_ID, &used);
  return used.tv_sec * 1'000'000'000 + used.tv_nsec;
}

}  // namespace

// SplitMix64.
uint64_t Progress::draw() {
  uint64_t mixed = random += 0x9e37'79b9'7f4a'7c15;
  mixed = (mixed ^ mixed >> 30) * 0xbf58'476d'1ce4'e5b9;
  mixed = (mixed ^ mixed >> 27) * 0x94d0'49bb'1331'11eb;
  return mixed ^ mixed >> 31;
}

Sampler::Sampler(const samples::Settings& settings, engine::Cpu& cpu, const Progress& progress,
                 CallStack calls, Send send)
    : settings_(settings),
      cpu_(cpu),
      progress_(progress),
      send_(std::move(send)),
      calls_(std::move(calls)),
      branches_(kAllBranches) {
  cpu_.set_reader(engine::call_log(), &calls_);
  cpu_.set_reader(engine::branch_log(), this);
  if (settings_.last_branches) predict_with(cpu_.geometry());
  pmu_.count({cpu_.slot().counts()});
  for (size_t index = 0; index < settings_.event_count; index++) {
    Progress::OfEvent& so_far = progress_.events[index];
    if (so_far.period == 0) so_far.period = draw_period(index);
    pmu::Counter& counter = counters_[index];
    counter.spec = {
        .event = settings_.events()[index].event, .period = so_far.period, .precise = so_far.period != 0};
    pmu_.add(counter, settings_.reads_group && index != 0 ? counters_.data() : nullptr);
    counter.totals.count = so_far.counted;
    counter.left -= static_cast<int64_t>(so_far.counted) + 1;
    pmu_.enable(counter);
  }
  if (settings_.time_period != 0) sampled_time_ = thread_cpu_time();
  pmu_.schedule();
  plan_ = pmu_.plan();
}

// A period that is the same each time can meet a loop at the same place each time. The first ones are
// short, so that a short thread has samples too. A sample weighs as much as its period.
uint64_t Sampler::draw_period(size_t event) {
  constexpr uint64_t kPartOfPast = 500;
  constexpr uint64_t kFirstPart = 40;
  const uint64_t full = settings_.events()[event].period;
  if (!settings_.varies_periods || full < kFirstPart) return full;
  uint64_t& drawn = progress_.events[event].drawn;
  const uint64_t mean = std::clamp(drawn / kPartOfPast, full / kFirstPart, full);
  const uint64_t period = mean / 2 + progress_.draw() % mean;
  drawn += period;
  return period;
}

Progress Sampler::progress() {
  catch_up();
  for (size_t index = 0; index < settings_.event_count; index++) {
    progress_.events[index].period = counters_[index].spec.period;
    progress_.events[index].counted = counters_[index].totals.count - read_[index];
  }
  return progress_;
}

void Sampler::catch_up() {
  pmu_.count({cpu_.slot().counts()});
  pmu_.react(*this, true);
  plan_ = pmu_.plan();
}

void Sampler::set_paused(bool is_paused) {
  catch_up();
  for (pmu::Counter& counter : std::span(counters_).first(settings_.event_count))
    is_paused ? pmu_.disable(counter) : pmu_.enable(counter);
  pmu_.schedule();
  plan_ = pmu_.plan();
}

counts::Counts Sampler::watched_counts() const {
  if (plan_.watches_other_events()) return cpu_.slot().counts();
  counts::Counts now;
  now[Event::Instructions] = cpu_.retired().raw;
  return now;
}

pmu::Plan::Step Sampler::next_step() {
  return plan_.next_step(watched_counts(), [this](Event event, uint64_t count, uint64_t distance) {
    return cpu_.hold_short_of(event, count, distance);
  });
}

InsnCount Sampler::deadline() {
  is_in_system_call_ = false;
  if (settings_.call_graph == samples::CallGraph::Calls) calls_.resume_at({cpu_.registers[x86::Reg::Rsp]});
  pmu::Plan::Step step = next_step();
  if (step.instructions == 0) {
    catch_up();
    step = next_step();
  }
  if (step.may_write_pebs_record) remember_state();
  return cpu_.retired() + std::min(step.instructions, InsnCount::never() - cpu_.retired());
}

// What the runtime does next may end the thread, and its stack cannot be read then.
void Sampler::stopped(const engine::Stop& stop) {
  is_in_system_call_ = stop.reason == engine::Stop::Reason::Trap && stop.trap.kind == x86::TrapKind::Syscall;
  if (stop.reason == engine::Stop::Reason::Fault) catch_up();
  if (stop.reason != engine::Stop::Reason::Trap) return;
  counts::Counts at_most = watched_counts();
  at_most[Event::Instructions]++;
  at_most[Event::Syscalls]++;
  at_most[Event::Cycles] += static_cast<uint64_t>(stop.trap_charge[counts::Tally::Cycle]);
  if (plan_.next_step(at_most).instructions != 0) return;
  remember_state();
  read_stack();
}

// The instruction may be a call or a return, so the calls are taken now. The stack's memory can wait:
// what an unwinder reads of it stays as it is.
void Sampler::remember_state() {
  registers_ = cpu_.registers;
  has_read_stack_ = false;
  if (settings_.call_graph != samples::CallGraph::Calls) return;
  sample().callchain.assign(1, registers_.pc);
  calls_.append_callers(registers_, sample().callchain);
}

void Sampler::read_stack() {
  if (std::exchange(has_read_stack_, true)) return;
  perf::Sample& sample = this->sample();
  if (settings_.call_graph == samples::CallGraph::FramePointers)
    sample.callchain = guest::follow_frame_pointers(registers_, perf::kMaxStack);
  if (settings_.call_graph == samples::CallGraph::Dwarf) {
    sample.registers = guest::in_perf_order(registers_);
    sample.stack.resize(settings_.stack_copy_size);
    sample.stack.resize(
        engine::read_guest_prefix({registers_[x86::Reg::Rsp]}, sample.stack.data(), sample.stack.size()));
  }
}

// An instruction can take several cycles, and the leader is read at the one that overflows it.
void Sampler::read_group(perf::Sample& sample) {
  sample.values.resize(settings_.event_count);
  sample.values[0].totals.count = sample.period;
  for (size_t index = 1; index < settings_.event_count; index++) {
    const uint64_t now = counters_[index].totals.count;
    sample.values[index].totals.count = now - std::exchange(read_[index], now);
  }
}

void Sampler::ticked_at(const x86::Registers& registers) {
  chain_at_tick_.assign(1, registers.pc);
  if (settings_.call_graph != samples::CallGraph::Calls) return;
  CallStack calls = calls_;
  calls.read_unfinished(cpu_.trace_so_far(engine::call_log()), registers);
  calls.append_callers(registers, chain_at_tick_);
  // Between a call and the end of the callee's prologue, the stack has the host's return address.
  if (chain_at_tick_.size() > 1 && engine::CodeCache::contains({chain_at_tick_[1].raw}))
    chain_at_tick_.clear();
}

// A sample weighs as much time as has passed, since the kernel's ticks are coarse, and wait for a system
// call's end. One that was on no instruction of the guest's goes to where the thread has stopped.
void Sampler::take_tick(guest::CpuTimer::Tick tick) {
  using Tick = guest::CpuTimer::Tick;
  using Spent = samples::Sampled::Spent;
  auto& [event, sample, spent] = std::get<samples::Sampled>(message_.body);
  const uint64_t now = thread_cpu_time();
  sample.period = now - std::exchange(sampled_time_, now);
  sample.callchain = std::exchange(chain_at_tick_, {});
  if (cpu_.slot().is_paused()) return;
  spent = tick == Tick::InKernel && is_in_system_call_ ? Spent::InKernel : Spent::InSkidless;
  if (tick == Tick::InTranslatedCode) spent = Spent::InProgram;
  const bool has_stacks = settings_.call_graph == samples::CallGraph::Calls;
  if (sample.callchain.empty()) {
    sample.callchain.push_back(cpu_.registers.pc);
    if (has_stacks) calls_.append_callers(cpu_.registers, sample.callchain);
  }
  sample.ip = sample.callchain[0];
  if (!has_stacks) sample.callchain.clear();
  send_(message_);
}

void Sampler::write_pebs_record(pmu::Counter& counter) {
  const auto event = static_cast<uint32_t>(&counter - counters_.data());
  auto& [sampled_event, sample, spent] = std::get<samples::Sampled>(message_.body);
  sampled_event = event;
  sample.ip = registers_.pc;
  sample.period = counter.spec.period;
  read_[event] += sample.period;
  if (settings_.reads_group) read_group(sample);
  if (settings_.last_branches) sample.branches = branches_.latest();
  read_stack();
  send_(message_);
  if (const uint64_t next = draw_period(event); next != counter.spec.period)
    pmu::Pmu::change_period(counter, next);
}

}  // namespace skidless::profile
