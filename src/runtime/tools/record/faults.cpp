#include "runtime/tools/record/faults.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <climits>

#include "runtime/guest/signals/state.h"

namespace skidless::record {
namespace {

enum class Handlers : uint8_t { None, AllRestart, SomeInterrupt };

// Of the signals that could come now. The C library keeps two for itself.
Handlers handlers_of(const guest::Thread& thread) {
  constexpr int kCancel = 32;
  constexpr int kSetxid = 33;
  Handlers handlers = Handlers::None;
  for (int signal = 1; signal <= abi::kLastSignal; signal++) {
    const std::optional<abi::Sigaction>& action = (*thread.actions)[signal];
    if (!action || !action->has_handler() || guest::kFaultSignals.has(signal) || signal == kCancel ||
        signal == kSetxid || thread.signals.blocked().has(signal))
      continue;
    handlers = std::max(handlers,
                        (action->flags & SA_RESTART) != 0 ? Handlers::AllRestart : Handlers::SomeInterrupt);
  }
  return handlers;
}

enum class Stream : uint8_t { None, Local, Tcp };

// With one that does not block, a program may rightly take a short transfer to mean that it has to wait.
Stream blocking_stream(uint64_t fd) {
  struct stat status {};
  if (sys::call(SYS_fstat, fd, &status) != 0 ||
      (sys::call(SYS_fcntl, fd, F_GETFL) & (O_NONBLOCK | O_DIRECT)) != 0)
    return Stream::None;
  const auto option = [&](int name) {
    int value = 0;
    socklen_t size = sizeof value;
    sys::call(SYS_getsockopt, fd, SOL_SOCKET, name, &value, &size);
    return value;
  };
  if (S_ISFIFO(status.st_mode)) return Stream::Local;
  if (!S_ISSOCK(status.st_mode) || option(SO_TYPE) != SOCK_STREAM) return Stream::None;
  return option(SO_PROTOCOL) == IPPROTO_TCP ? Stream::Tcp : Stream::Local;
}

bool may_be_interrupted(const guest::Thread& thread, const guest::Syscall& call) {
  switch (call.number) {
    // Stopping and continuing the process is enough.
    case SYS_epoll_wait:
    case SYS_epoll_pwait: return static_cast<int>(call.args[3]) != 0;
    case SYS_poll: return static_cast<int>(call.args[2]) != 0 && handlers_of(thread) != Handlers::None;
    case SYS_wait4: return (call.args[2] & WNOHANG) == 0 && handlers_of(thread) == Handlers::SomeInterrupt;
    case SYS_accept:
    case SYS_accept4:
    case SYS_read:
    case SYS_recvfrom:
      return handlers_of(thread) == Handlers::SomeInterrupt && blocking_stream(call.args[0]) != Stream::None;
    default: return false;
  }
}

}  // namespace

Faults::Faults(uint64_t seed) : random_(~seed), rarity_(uint64_t{2} << random_() % 5) {}

// A local stream never splits a small message.
void Faults::shorten(guest::Syscall& call, bool is_tcp) {
  uint64_t& size = call.args[2];
  if (size > 1)
    size = is_tcp ? 1 + random_() % std::min(size - 1, uint64_t{1} << random_() % 14)
                  : std::min<uint64_t>(size, PIPE_BUF);
}

bool Faults::inject(const guest::Thread& thread, guest::Syscall& call) {
  const bool has_flags = (call.number == SYS_recvfrom || call.number == SYS_sendto) &&
                         (call.args[3] & ~uint64_t{MSG_NOSIGNAL}) != 0;
  if (call.origin != guest::Syscall::Origin::Guest || has_flags || !is_due()) return false;
  const uint64_t command = call.args[1] & FUTEX_CMD_MASK;
  if (call.number == SYS_futex && (command == FUTEX_WAIT || command == FUTEX_WAIT_BITSET)) {
    call.result = 0;
    return true;
  }
  if (random_() % 2 == 0 && may_be_interrupted(thread, call)) {
    call.result = -EINTR;
    return true;
  }
  // Only a signal's handler cuts a write short that could wait.
  const bool is_read = call.number == SYS_read || call.number == SYS_recvfrom;
  const bool is_write =
      (call.number == SYS_write || call.number == SYS_sendto) && handlers_of(thread) != Handlers::None;
  if (const Stream stream = is_read || is_write ? blocking_stream(call.args[0]) : Stream::None;
      stream != Stream::None)
    shorten(call, stream == Stream::Tcp);
  return false;
}

}  // namespace skidless::record
