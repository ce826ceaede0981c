// Tells a RaceDetector what the threads do, and what the kernel orders.
#include <linux/futex.h>

#include "base/fatal.h"
#include "runtime/tools/inspect/inquiry.h"
#include "runtime/tools/inspect/races/detector.h"

namespace skidless::inspect {
namespace {

using replay_rpc::LogicalTime;

// One more than the log needs, so that an event's stamp comes after those of its move.
constexpr int kLogBits = std::bit_width(AccessLog::kInstructions * AccessLog::kPerInstruction);
constexpr Stamp kLastOfMove = (Stamp{1} << kLogBits) - 1;

// Which descriptors meet is not known, so whatever is sent happens before whatever is then received.
bool sends(uint32_t number) {
  constexpr std::array kCalls{
      SYS_write,        SYS_writev, SYS_sendto,    SYS_sendmsg,    SYS_sendmmsg, SYS_connect,
      SYS_shutdown,     SYS_close,  SYS_epoll_ctl, SYS_kill,       SYS_tgkill,   SYS_rt_tgsigqueueinfo,
      SYS_mq_timedsend, SYS_msgsnd, SYS_semop,     SYS_semtimedop, SYS_flock};
  return std::ranges::count(kCalls, static_cast<int>(number)) != 0;
}

bool receives(uint32_t number) {
  constexpr std::array kCalls{SYS_read,          SYS_readv,        SYS_recvfrom,
                              SYS_recvmsg,       SYS_recvmmsg,     SYS_accept,
                              SYS_accept4,       SYS_poll,         SYS_ppoll,
                              SYS_select,        SYS_pselect6,     SYS_epoll_wait,
                              SYS_epoll_pwait,   SYS_epoll_pwait2, SYS_rt_sigtimedwait,
                              SYS_rt_sigsuspend, SYS_pause,        SYS_mq_timedreceive,
                              SYS_msgrcv,        SYS_semop,        SYS_semtimedop,
                              SYS_flock};
  return std::ranges::count(kCalls, static_cast<int>(number)) != 0;
}

bool waits_on_futex(const trace::Event& call) {
  const uint64_t command = call.args[1] & FUTEX_CMD_MASK;
  return command == FUTEX_WAIT || command == FUTEX_WAIT_BITSET || command == FUTEX_LOCK_PI ||
         command == FUTEX_TRYLOCK_PI || command == FUTEX_WAIT_REQUEUE_PI;
}

class RaceInquiry final : public Inquiry, engine::TraceReader {
 public:
  RaceInquiry(const replay::Player& player, engine::CodeCache& cache, const MappedFiles& files)
      : player_(player), cache_(cache), log_(files) {}

  uint64_t longest_move() const override {
    return is_logging_ ? AccessLog::kInstructions : Slice::kInstructions;
  }

  void before_move(guest::Thread& thread, LogicalTime time) override {
    if (!origin_) origin_ = time;
    next_ = (time - *origin_ + 1) << kLogBits;
    current_ = index_of_[thread.tid];
    tids_[current_] = thread.tid;
    thread.cpu.set_reader(log_, this);
  }

  void before_effect(const trace::Record& effect) override {
    if (const auto* clone = std::get_if<trace::Clone>(&effect)) plan(*clone);
    if (const auto* map = std::get_if<trace::Map>(&effect)) detector_.forget(map->range);
    if (const auto* discard = std::get_if<trace::Discard>(&effect)) detector_.forget(discard->range);
    if (const auto* move = std::get_if<trace::Move>(&effect);
        move != nullptr && move->to.start != move->from.start)
      detector_.forget(move->to);
    // The kernel clears the id that a join waits for.
    const trace::Event& event = player_.last_event();
    if (const auto* write = std::get_if<trace::Write>(&effect);
        write != nullptr && event.cause == trace::Cause::Syscall && event.detail == SYS_exit)
      detector_.release(current_, write->address, next_ | kLastOfMove);
  }

  void thread_starts(const trace::Start& start) override { index_of_[start.tid] = planned_[start.serial]; }

  void call_made(const trace::Event& call) override {
    if (sends(call.detail)) detector_.release(current_, RaceDetector::kInKernel, next_ | kLastOfMove);
    if (call.detail != SYS_futex) return;
    if (waits_on_futex(call)) return detector_.acquire(current_, {call.args[0]});
    detector_.release(current_, {call.args[0]}, next_ | kLastOfMove);
  }

  void call_returned(const trace::Event& call, long /*result*/) override {
    if (receives(call.detail)) detector_.acquire(current_, RaceDetector::kInKernel);
    if (call.detail == SYS_futex && waits_on_futex(call)) detector_.acquire(current_, {call.args[0]});
  }

 private:
  // A vfork child runs in its parent's place. Nothing can race before the first thread is made.
  void plan(const trace::Clone& clone) {
    if ((clone.flags & CLONE_VM) == 0) return;
    planned_[clone.child] = current_;
    if ((clone.flags & CLONE_VFORK) != 0) return;
    if (tids_.size() >= UINT16_MAX)
      exit_with({.what = "cannot look for races among more than 65,535 threads"});
    planned_[clone.child] = detector_.add_thread(current_, next_ | kLastOfMove);
    tids_.push_back(0);
    if (!std::exchange(is_logging_, true)) cache_.add(log_);
  }

  void read(std::span<uint64_t> trace, const x86::Registers& registers, bool faulted) override {
    std::span accesses(reinterpret_cast<const LoggedAccess*>(trace.data()),
                       trace.size_bytes() / sizeof(LoggedAccess));
    if (faulted && !accesses.empty() && log_.is_at(accesses.back(), registers.pc))
      accesses = accesses.first(accesses.size() - 1);
    detector_.check(current_, accesses, std::exchange(next_, next_ + accesses.size()));
    for (const auto& race : std::exchange(detector_.races, {})) {
      for (const RaceDetector::Side& side : race) findings.push_back(finding_of(side));
    }
  }

  replay_rpc::Finding finding_of(const RaceDetector::Side& side) const {
    using Kind = replay_rpc::Finding::Kind;
    const Kind writing = (side.flags & LoggedAccess::kReads) != 0 ? Kind::Update : Kind::Write;
    return {.kind = (side.flags & LoggedAccess::kWrites) != 0 ? writing : Kind::Read,
            .tid = static_cast<uint32_t>(tids_[side.thread]),
            .range = side.range,
            .time = (side.stamp >> kLogBits) + origin_.value_or(0) - 1,
            .others_before = static_cast<uint32_t>(side.stamp & kLastOfMove),
            .is_own = (side.flags & LoggedAccess::kIsOwn) != 0};
  }

  const replay::Player& player_;
  engine::CodeCache& cache_;
  AccessLog log_;
  RaceDetector detector_;
  bool is_logging_ = false;
  std::optional<LogicalTime> origin_;
  Stamp next_ = 0;
  ThreadIndex current_ = 0;
  std::vector<int> tids_{0};
  std::map<uint32_t, ThreadIndex> index_of_;
  std::map<uint32_t, ThreadIndex> planned_;  // by the serial of their Start
};

}  // namespace

std::unique_ptr<Inquiry> inquire_into_races(const replay::Player& player, engine::CodeCache& cache,
                                            const MappedFiles& files) {
  return std::make_unique<RaceInquiry>(player, cache, files);
}

Result<uint64_t> pass_accesses(replay::Player& player, uint32_t accesses) {
  for (uint64_t steps = 0, passed = 0;; steps++) {
    const auto next = player.upcoming();
    if (!next || next->instructions == 0) return steps;
    passed += AccessLog::logged(operands_at(next->thread->cpu.registers.pc)).size();
    if (passed > accesses) return steps;
    if (const auto stepped = player.advance_short_of_event(1); !stepped) return stepped.error();
  }
}

}  // namespace skidless::inspect
