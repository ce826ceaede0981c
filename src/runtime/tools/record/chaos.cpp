#include "runtime/tools/record/chaos.h"

#include "base/clock.h"
#include "runtime/guest/syscalls/arguments.h"

namespace skidless::record {
namespace {

constexpr uint64_t kMillisecond = 1'000'000;
constexpr uint64_t kIdleNap = 200'000;
constexpr uint64_t kMaxWaitForIdle = 100 * kMillisecond;
// Holding may take this long, and besides a share of the run's time.
constexpr uint64_t kTimeForHolding = 500 * kMillisecond;
constexpr uint64_t kTimePerHeldTime = 4;
// Slices double after so many, so that a long program still ends.
constexpr uint64_t kSlicesPerDoubling = 500;
constexpr uint64_t kMaxSlice = uint64_t{1} << 24;

bool nap(uint64_t nanoseconds) {
  const timespec time{static_cast<time_t>(nanoseconds / 1'000'000'000),
                      static_cast<long>(nanoseconds % 1'000'000'000)};
  return sys::call(SYS_nanosleep, &time, nullptr) == 0;
}

// The others meet other threads and processes, or the files that they share.
bool is_private(long number) {
  return number == SYS_mmap || number == SYS_munmap || number == SYS_mprotect || number == SYS_brk ||
         number == SYS_madvise || number == SYS_rt_sigaction || number == SYS_rt_sigprocmask ||
         number == SYS_set_robust_list || number == SYS_rseq;
}

}  // namespace

Chaos::Style::Style(uint64_t seed) {
  std::mt19937_64 random(seed);
  const auto one_of = [&](std::initializer_list<uint64_t> values) {
    return values.begin()[random() % values.size()];
  };
  eagerness = static_cast<double>(one_of({1, 2, 4, 8}));
  min_odds = 1.0 / static_cast<double>(one_of({8, 32, 128, 1024}));
  elsewhere = one_of({0, 1}) != 0 ? 1 : 0.1;
  low_priority = static_cast<double>(one_of({0, 1, 2})) / 4;
  hold = one_of({200'000, kMillisecond, 4 * kMillisecond, 16 * kMillisecond});
  holds_until_idle = one_of({0, 1, 1, 1}) != 0;

  has_victim = holds_until_idle && one_of({0, 1, 1}) != 0;
  slice = uint64_t{1} << (6 + random() % 17);
  visits = one_of({4, 16, 64, 1024});
  outwaits_sleepers = one_of({0, 1, 1}) != 0;
  favours_locks = one_of({0, 1, 1}) != 0;
}

Chaos::Chaos(Recording& recording, guest::Machine& machine)
    : recording_(recording),
      machine_(machine),
      style_(recording.run.session.chaos_seed),
      sites_(machine, recording.run.session.chaos_seed, style_.visits) {}

void Chaos::start_slice(Context& context) {
  const uint64_t doublings = std::min<uint64_t>(slices_ / kSlicesPerDoubling, 24);
  const uint64_t mean =
      std::min(style_.slice << doublings, kMaxSlice) / (context.chaos.has_low_priority ? 8 : 1);
  context.chaos.slice_end = context.thread->cpu.retired() + 1 + random_() % (2 * mean);
}

void Chaos::thread_started(Context& context, trace::StreamId stream) {
  if (!context.birth.has(CLONE_VM)) {
    random_.seed(recording_.run.session.chaos_seed * 0x9e37'79b9'7f4a'7c15 + stream);
    held_ = 0;
    is_victim_held_ = false;
  }
  context.chaos.has_low_priority = chance(style_.low_priority);
  context.chaos.odds_of_next_hold = stream == 0 ? 0 : context.chaos.has_low_priority ? 1 : 0.4;
  start_slice(context);
}

// Whether anything could come between two of this thread's instructions.
bool Chaos::has_company(const Context& context) {
  if (context.chaos.last_call == SYS_rt_sigaction) {
    const guest::SignalActions& actions = *context.thread->actions;
    for (int signal = 1; signal <= abi::kLastSignal; signal++) {
      const std::optional<abi::Sigaction>& action = actions[signal];
      has_handlers_ |= action && action->has_handler() && !guest::kFaultSignals.has(signal);
    }
  }
  return has_handlers_ || recording_.turns.threads > 1 || recording_.views.any_contended();
}

bool Chaos::has_spent(double share) const {
  const RunState& run = recording_.run;
  const uint64_t allowed = kTimeForHolding + (monotonic_time() - run.session.start_time) / kTimePerHeldTime;
  return static_cast<double>(run.time_held) > share * static_cast<double>(allowed);
}

double Chaos::odds_at(double& seen, double weight) const {
  seen += weight;
  return weight * std::clamp(style_.eagerness / (seen + 4), has_spent(0.3) ? 0 : style_.min_odds, 0.4);
}

bool Chaos::must_wait_on(bool is_victim) const {
  if (recording_.turns.is_anyone_running()) return true;
  return is_victim && (held_ > 1 || (style_.outwaits_sleepers && recording_.run.session.awake > 1));
}

void Chaos::maybe_hold(Context& context, double odds) {
  if (!chance(is_victim_held_ ? odds / 8 : odds)) return;
  const uint64_t start = monotonic_time();
  const std::atomic<uint32_t>& has_signal = context.thread->signals.holding;
  if (has_spent(1) || has_signal != 0) return recording_.turns.pass(context);

  const uint64_t length = style_.hold / 4 + random_() % (2 * style_.hold);
  const bool may_be_victim =
      context.chaos.steps_over_site || (style_.outwaits_sleepers && guest::is_clone(context.chaos.last_call));
  const bool is_victim = style_.has_victim && may_be_victim && !std::exchange(is_victim_held_, true);
  held_++;
  recording_.turns.give_up(context);
  recording_.turns.waiting++;
  // A signal ends the nap, and so is delivered at this very instruction.
  bool goes_on = has_signal == 0 && nap(length) && style_.holds_until_idle;
  while (goes_on && must_wait_on(is_victim))
    goes_on = nap(kIdleNap) && monotonic_time() - start < kMaxWaitForIdle;
  recording_.turns.waiting--;
  held_--;
  recording_.turns.take(context);
  if (is_victim) is_victim_held_ = false;
  // The time in which others got on with their work is not lost.
  recording_.run.time_held += goes_on ? length : monotonic_time() - start;
}

void Chaos::stopped(Context& context, const engine::Stop& stop) {
  Context::Chaotic& own = context.chaos;
  own.last_call = -1;
  own.steps_over_site = stop.is_requested();
  if (stop.is_requested()) {
    const GuestAddr pc = context.thread->cpu.registers.pc;
    const bool in_program = sites_.is_in_program(pc) || (style_.favours_locks && sites_.is_atomic_site(pc));
    own.odds_of_next_hold =
        odds_at(in_program ? seen_.in_program : seen_.in_libraries, sites_.visit(*context.thread)) *
        (in_program ? 1 : style_.elsewhere);
  } else if (stop.reason == engine::Stop::Reason::Trap && stop.trap.kind == x86::TrapKind::Syscall) {
    own.last_call = static_cast<int32_t>(context.thread->cpu.registers[x86::Reg::Rax]);
    if (is_private(own.last_call) || machine_.image.vdso.contains(context.thread->cpu.registers.pc)) return;
    const double weight = sites_.is_on() ? 0.3 : recording_.run.last_stream != 0 ? 0.1 : 0;
    // One thread is held so that another can get somewhere.
    const double odds = odds_at(seen_.calls, weight) * style_.elsewhere / (held_ != 0 ? 4 : 1);
    maybe_hold(context, odds);
    own.odds_of_next_hold = own.has_low_priority && !has_spent(0.3) ? weight : odds / 2;
    if (guest::is_clone(own.last_call) && !has_spent(0.5)) own.odds_of_next_hold = 0.2;
  }
}

void Chaos::stop_handled(Context& context) {
  Context::Chaotic& own = context.chaos;
  if (!sites_.is_on() && has_company(context)) sites_.turn_on();
  maybe_hold(context, std::exchange(own.odds_of_next_hold, 0));
  if (context.thread->cpu.retired() < own.slice_end) return;
  slices_++;
  if (chance(0.02)) own.has_low_priority = chance(style_.low_priority);
  if (sites_.is_on()) {
    recording_.turns.pass(context);
    maybe_hold(context, odds_at(seen_.slices, own.has_low_priority ? 1.0 / 16 : 1.0 / 128) / 4);
  }
  start_slice(context);
}

InsnCount Chaos::deadline(const Context& context) const {
  const InsnCount next = context.thread->cpu.retired() + 1;
  if (context.chaos.steps_over_site || context.chaos.odds_of_next_hold != 0) return next;
  return sites_.is_on() ? std::max(next, context.chaos.slice_end) : InsnCount::never();
}

}  // namespace skidless::record
