// A replay prints again what went to the first process's stdout and stderr. The trace says where the
// bytes are in the program's memory, and so does not grow with them.
#include <sys/socket.h>
#include <sys/uio.h>

#include <cstring>

#include "base/hash.h"
#include "runtime/tools/record/syscalls.h"

namespace skidless::record {
namespace {

using guest::Syscall;

// The kernel takes no more in one call.
constexpr uint64_t kMaxPerCall = 0x7fff'f000;
// A write that waits for its reader must not hold up the end of the process.
constexpr timespec kOutputNap{.tv_nsec = 100'000};
constexpr int kMaxOutputNaps = 1000;

bool takes_a_vector(long number) {
  return number == SYS_writev || number == SYS_pwritev || number == SYS_pwritev2;
}

}  // namespace

std::vector<GuestRange> vectors_at(GuestAddr array, uint64_t count) {
  std::vector<GuestRange> pieces;
  for (uint64_t i = 0, room = kMaxPerCall; i < count && count <= UIO_MAXIOV; i++) {
    const auto piece = engine::read_guest<iovec>(array + i * sizeof(iovec));
    if (!piece) return {};
    pieces.push_back(GuestRange::sized({sys::word(piece->iov_base)}, std::min(piece->iov_len, room)));
    room -= pieces.back().size();
  }
  return pieces;
}

std::vector<GuestRange> pieces_written(const Syscall& call) {
  if (takes_a_vector(call.number)) return vectors_at({call.args[1]}, call.args[2]);
  if (call.number != SYS_sendmsg)
    return {GuestRange::sized({call.args[1]}, std::min(call.args[2], kMaxPerCall))};
  const msghdr message = engine::read_guest<msghdr>({call.args[1]}).value_or(msghdr{});
  return vectors_at({sys::word(message.msg_iov)}, message.msg_iovlen);
}

// The bytes as they were at the call. Another thread can change them while the kernel waits for room.
class Snapshot {
 public:
  // Makes `call` write the copy. It stays as it is if there is nothing to read, for the kernel to refuse.
  void take(std::span<const GuestRange> pieces, Syscall& call) {
    for (const GuestRange piece : pieces) {
      const size_t before = bytes_.size();
      bytes_.resize(before + piece.size());
      bytes_.resize(before + engine::read_guest_prefix(piece.start, bytes_.data() + before, piece.size()));
      if (bytes_.size() != before + piece.size()) break;
    }
    if (bytes_.empty()) return;
    whole_ = {bytes_.data(), bytes_.size()};
    if (call.number == SYS_sendmsg) {
      message_ = engine::read_guest<msghdr>({call.args[1]}).value_or(msghdr{});
      message_.msg_iov = &whole_;
      message_.msg_iovlen = 1;
      call.args[1] = sys::word(&message_);
      return;
    }
    call.args[1] = takes_a_vector(call.number) ? sys::word(&whole_) : sys::word(bytes_.data());
    call.args[2] = takes_a_vector(call.number) ? 1 : bytes_.size();
  }
  trace::Bytes bytes() const { return bytes_; }

 private:
  std::vector<std::byte> bytes_;
  iovec whole_{};
  msghdr message_{};
};

struct PendingPrint {
  enum class State : uint8_t { Waiting, Writing, Written, Settled };

  const guest::Process* process;
  trace::Channel channel;
  std::vector<GuestRange> pieces;
  Snapshot snapshot;
  std::atomic<State> state = State::Waiting;
  long result = guest::kNotStarted;

  bool advance(State from, State to) { return state.compare_exchange_strong(from, to); }
  void record(Journal& journal) const;
};

void PendingPrint::record(Journal& journal) const {
  if (result <= 0) return;
  journal.add_ticket();
  trace::Bytes copy = snapshot.bytes();
  const bool has_copy = !copy.empty();
  auto left = static_cast<uint64_t>(result);
  for (const GuestRange piece : pieces) {
    for (GuestAddr at = piece.start; at < piece.end && left != 0;) {
      const auto now = journal.buffer().first(std::min({journal.buffer().size(), piece.end - at, left}));
      const bool is_there = engine::read_guest(at, now.data(), now.size());
      if (has_copy && (!is_there || std::memcmp(now.data(), copy.data(), now.size()) != 0)) {
        journal.add(trace::PrintBytes{channel, copy.first(now.size())});
      } else if (is_there) {
        journal.add(
            trace::Print{channel, GuestRange::sized(at, now.size()), static_cast<uint32_t>(hash_of(now))});
      }
      if (has_copy) copy = copy.subspan(now.size());
      at = at + now.size();
      left -= now.size();
    }
  }
}

void perform_printing_syscall(Recording& recording, Context& context, Syscall& call, trace::Channel channel) {
  using State = PendingPrint::State;
  RunState& run = recording.run;
  guest::Thread& thread = *context.thread;
  PendingPrint print{thread.process.get(), channel, pieces_written(call)};
  Syscall performed = call;
  if (recording.turns.threads > 1 || recording.views.any_watched())
    print.snapshot.take(print.pieces, performed);

  // If a vfork child is killed, its stack goes, and nobody would take it off the list.
  if (!context.is_vfork_child()) recording.prints.push_back(&print);
  recording.turns.give_up(context);
  const bool has_own_lock =
      channel == trace::Channel::Err && run.session.printed[0] != run.session.printed[1];
  sync::RobustLock& order = run.print_locks[has_own_lock ? 1 : 0];
  const auto outcome = order.lock(context.key, {.give_up = &thread.signals.holding});
  if (outcome != sync::RobustLock::Outcome::GaveUp && print.advance(State::Waiting, State::Writing)) {
    recording.kernel.perform(thread, performed);
    print.result = performed.result;
    print.state = State::Written;
  }
  // A stream's tickets must rise, so this one is drawn during the turn, before anyone else can print.
  recording.turns.take(context);
  std::erase(recording.prints, &print);
  if (print.state == State::Written) print.record(recording.journal);
  order.unlock(context.key);
  call.result = print.result;
}

void settle_prints(Recording& recording, const guest::Process& process) {
  using State = PendingPrint::State;
  for (PendingPrint* print : recording.prints) {
    if (print->process == &process) print->advance(State::Waiting, State::Settled);
  }
  for (PendingPrint* print : recording.prints) {
    if (print->process != &process) continue;
    for (int naps = 0; naps < kMaxOutputNaps && print->state == State::Writing; naps++)
      sys::call(SYS_nanosleep, &kOutputNap, nullptr);
    if (print->advance(State::Written, State::Settled)) print->record(recording.journal);
  }
}

}  // namespace skidless::record
