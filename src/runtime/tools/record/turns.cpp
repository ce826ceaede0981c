#include "runtime/tools/record/turns.h"

#include "base/clock.h"
#include "runtime/guest/lifetime.h"
#include "runtime/tools/record/exit_writes.h"
#include "runtime/tools/record/memory_writes.h"
#include "runtime/tools/record/task_states.h"

namespace skidless::record {
namespace {

using Outcome = sync::RobustLock::Outcome;

// In nanoseconds, from when another thread wants the turn. One that comes out of a call gets it sooner.
constexpr uint64_t kSlice = 4'000'000;
constexpr uint64_t kUrgentSlice = 100'000;
// In instructions.
constexpr uint64_t kBetweenLooks = uint64_t{1} << 17;
constexpr uint64_t kBetweenLooksAlone = uint64_t{1} << 20;
// So that the trace of a killed program ends near where the program did.
constexpr uint64_t kBetweenEvents = uint64_t{1} << 26;

constexpr timespec kNap{.tv_nsec = 100'000};
constexpr int kNapsBetweenDoubts = 20;
constexpr int kMaxNaps = 20'000;

Presence* claim_presence(RunState& run, const Context& context) {
  const sync::TaskKey process{context.key.serial, context.thread->process->pid};
  for (const bool evicts : {false, true}) {
    for (uint32_t index = 0; index < run.presences.size(); index++) {
      Presence& presence = run.presences[index];
      sync::TaskKey holder = presence.process;
      if (holder.tid != 0 && !(evicts && sync::has_ended(context.key, holder))) continue;
      if (!presence.process.compare_exchange_strong(holder, process)) continue;
      presence.seen = Presence::kIdle;
      for (uint32_t used = run.presences_used; used <= index;)
        run.presences_used.compare_exchange_weak(used, index + 1);
      return &presence;
    }
  }
  return nullptr;
}

void warn_if_stolen(const Context& context, Outcome outcome) {
  if (outcome != Outcome::TakenFromTheStopped) return;
  context.thread->machine.shm.add_note(run_shm::NoteKind::Warning, "a process was stopped during its turn",
                                       "the replay stops if it then raced on shared memory");
}

}  // namespace

void Turns::start_afresh(Context& context) {
  std::construct_at(&own_turn_);
  threads = processes = 1;
  waiting = 0;
  views_.has_run_turn = insists_ = false;
  take_first(context);
  stay(context);
}

void Turns::stay(Context& context) {
  presence_ = claim_presence(run_, context);
  if (presence_ == nullptr) journal_.fail(-EUSERS);
}

void Turns::depart() {
  if (presence_ == nullptr) return;
  presence_->seen = Presence::kIdle;
  std::exchange(presence_, nullptr)->process = sync::TaskKey{};
}

void Turns::take_own(Context& context, Wait how) {
  guest::Thread& thread = *context.thread;
  how.watches_holder = processes > 1;
  const AwaitingTurn awaiting(run_, context);
  while (true) {
    warn_if_stolen(context, own_turn_.lock(context.key, how));
    const int parker = thread.process->parked_by;
    if (parker == 0 || parker == thread.tid) break;
    own_turn_.unlock(context.key);
    guest::wait_while_parked(thread);
    how.defers = false;
  }
  context.has_turn = true;
  own_turns_taken_.store(own_turns_taken_ + 1, std::memory_order_relaxed);
  wanted_since_ = 0;
  journal_.set_runner(&context);
}

bool Turns::release_own(Context& context) {
  journal_.pause();
  journal_.set_runner(nullptr);
  context.has_turn = false;
  return own_turn_.unlock(context.key);
}

// Either we see the news here, or whoever brings it sees that we are running, and waits.
void Turns::catch_up() {
  if (presence_ != nullptr) presence_->seen = seen_news_;
  const uint32_t news = run_.news;
  if (news == seen_news_ && !views_.needs_review()) return;
  seen_news_ = news;
  views_.review();
  if (presence_ != nullptr) presence_->seen = news;
}

void Turns::join_run(Context& context) {
  if (presence_ != nullptr) presence_->is_forking.store(false, std::memory_order_release);
  join_run(context, {.is_urgent = true});
}

void Turns::join_run(Context& context, Wait how) {
  catch_up();
  if (must_share()) {
    if (presence_ != nullptr) presence_->seen = Presence::kIdle;
    const AwaitingTurn awaiting(run_, context);
    const Outcome outcome = run_.shared_turn.lock(context.key, how);
    warn_if_stolen(context, outcome);
    if (outcome != Outcome::Taken) views_.distrust_stamps();
    views_.has_run_turn = true;
    run_.shared_turns_taken++;
    catch_up();
  }
  record_outside_changes();
}

void Turns::record_outside_changes() {
  views_.record_changes();
  if (views_.has_run_turn && run_.noted_write_count != 0) record_noted_writes(run_, journal_);
  if (processes > 1) record_exit_writes_of_other_processes(journal_);
}

bool Turns::release_run(Context& context) {
  views_.remember();
  if (presence_ != nullptr) presence_->seen.store(Presence::kIdle, std::memory_order_release);
  return std::exchange(views_.has_run_turn, false) && run_.shared_turn.unlock(context.key);
}

void Turns::leave_run(Context& context) {
  if (presence_ != nullptr) presence_->is_forking = true;
  release_run(context);
}

void Turns::give_up(Context& context) {
  release_run(context);
  release_own(context);
}

void Turns::take(Context& context) {
  take_own(context, {.is_urgent = true});
  join_run(context);
}

void Turns::pass(Context& context) {
  const uint64_t run_turns = run_.shared_turns_taken;
  const uint32_t own_turns = own_turns_taken_;
  const bool woke_a_process = release_run(context);
  const bool woke_a_thread = release_own(context);
  // On a busy CPU, whoever we woke may have had its turn already.
  take_own(context, {.defers = woke_a_thread && own_turns == own_turns_taken_});
  join_run(context, {.defers = woke_a_process && !woke_a_thread && run_turns == run_.shared_turns_taken});
}

void Turns::announce(const Context& context) {
  const uint32_t news = ++run_.news;
  for (Presence& presence : std::span(run_.presences).first(run_.presences_used)) {
    for (int naps = 1; naps < kMaxNaps && presence.seen < news; naps++) {
      const sync::TaskKey process = presence.process;
      const bool doubts = naps % kNapsBetweenDoubts == 0;
      if (process.tid == 0 || (doubts && sync::liveness_of(context.key, process) != sync::Liveness::Alive))
        break;
      sys::call(SYS_nanosleep, &kNap, nullptr);
    }
  }
}

void Turns::regroup(Context& context) {
  const bool has_news = views_.take_news();
  if (!has_news && !views_.needs_review() && run_.news == seen_news_ && views_.has_run_turn == must_share())
    return;
  release_run(context);
  if (has_news) announce(context);
  join_run(context);
}

void Turns::insist_on_sharing(Context& context, bool on) {
  insists_ = on;
  regroup(context);
}

void Turns::look(Context& context) {
  if (run_.news.load(std::memory_order_relaxed) != seen_news_ || views_.needs_review()) regroup(context);
  if (context.thread->cpu.retired() - context.at_last_event >= kBetweenEvents) journal_.pause();
  const sync::RobustLock& run_turn = run_.shared_turn;
  if (!is_wanted()) return;
  const bool is_urgent =
      own_turn_.is_wanted_urgently() || (views_.has_run_turn && run_turn.is_wanted_urgently());
  const uint64_t now = monotonic_time();
  if (wanted_since_ == 0) wanted_since_ = now;
  if (now - wanted_since_ >= (is_urgent ? kUrgentSlice : kSlice)) pass(context);
}

InsnCount Turns::next_look(const Context& context) const {
  return context.thread->cpu.retired() +
         (threads > 1 || views_.has_run_turn ? kBetweenLooks : kBetweenLooksAlone);
}

}  // namespace skidless::record
