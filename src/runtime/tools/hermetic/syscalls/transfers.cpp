// Reading and writing, accepting and connecting.
#include <fcntl.h>
#include <fmt/core.h>
#include <linux/sockios.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/uio.h>

#include <climits>

#include "common/abi/syscall_text.h"
#include "runtime/engine/guest_memory.h"
#include "runtime/guest/files.h"
#include "runtime/tools/hermetic/scheduler.h"
#include "runtime/tools/hermetic/syscalls/descriptors.h"
#include "runtime/tools/hermetic/syscalls/groups.h"
#include "runtime/tools/hermetic/syscalls/messages.h"
#include "runtime/tools/hermetic/syscalls/timer_descriptors.h"
#include "runtime/tools/hermetic/token.h"

namespace skidless::hermetic {
namespace {

// The whole run waits this long, in real time, for the other end of an inherited pipe. So the pace of a
// prompt writer or reader has no effect, and one that waits for an answer still gets it.
constexpr int kPatienceMs = 250;

enum class Layout : uint8_t { Opaque, Buffer, Vectors, Message };

struct Form {
  bool writes;
  Layout layout;
  int flags_argument = -1;
};

std::optional<Form> form_of(long number) {
  switch (number) {
    case SYS_read:
    case SYS_pread64: return Form{false, Layout::Buffer};
    case SYS_readv:
    case SYS_preadv:
    case SYS_preadv2: return Form{false, Layout::Vectors};
    case SYS_recvfrom: return Form{false, Layout::Buffer, 3};
    case SYS_recvmsg: return Form{false, Layout::Message, 2};
    case SYS_accept:
    case SYS_accept4: return Form{false, Layout::Opaque};
    case SYS_write:
    case SYS_pwrite64: return Form{true, Layout::Buffer};
    case SYS_writev:
    case SYS_pwritev:
    case SYS_pwritev2: return Form{true, Layout::Vectors};
    case SYS_sendto: return Form{true, Layout::Buffer, 3};
    case SYS_sendmsg: return Form{true, Layout::Message, 2};
    default: return std::nullopt;
  }
}

// Empty if they cannot be read.
std::vector<iovec> buffers_of(const Syscall& call, Layout layout) {
  uint64_t address = call.args[1];
  uint64_t count = call.args[2];
  if (layout == Layout::Buffer) return {{reinterpret_cast<void*>(address), count}};
  if (layout == Layout::Message) {
    const msghdr message = engine::read_guest<msghdr>({address}).value_or(msghdr{});
    address = sys::word(message.msg_iov);
    count = message.msg_iovlen;
  }
  std::vector<iovec> buffers(layout == Layout::Opaque || count > IOV_MAX ? 0 : count);
  if (!engine::read_guest({address}, buffers.data(), buffers.size() * sizeof(iovec))) buffers.clear();
  return buffers;
}

// Up to `max` bytes of them, after the first `done`.
std::vector<iovec> part_of(const std::vector<iovec>& buffers, size_t done, size_t max) {
  std::vector<iovec> part;
  for (const iovec& buffer : buffers) {
    const size_t skipped = std::min(done, buffer.iov_len);
    const size_t size = std::min(max, buffer.iov_len - skipped);
    if (size != 0) part.push_back({static_cast<char*>(buffer.iov_base) + skipped, size});
    done -= skipped;
    max -= size;
  }
  return part;
}

long status_flags(int fd) { return sys::call(SYS_fcntl, fd, F_GETFL); }

bool is_ready(int fd, bool writes, int patience_ms) {
  pollfd entry{fd, static_cast<short>(writes ? POLLOUT : POLLIN)};
  if (sys::call(SYS_poll, &entry, 1, 0) == 1 || patience_ms == 0) return entry.revents != 0;
  const SignalsBlocked blocked;
  return sys::call(SYS_poll, &entry, 1, patience_ms) == 1;
}

// Nobody else runs, so nobody sees the flag.
long without_blocking(const Caller& caller, const Syscall& call, int fd) {
  const long flags = status_flags(fd);
  sys::call(SYS_fcntl, fd, F_SETFL, flags | O_NONBLOCK);
  const long result = caller.forward(call);
  sys::call(SYS_fcntl, fd, F_SETFL, flags);
  return result;
}

int socket_option(int fd, int option) {
  int value = 0;
  socklen_t size = sizeof value;
  sys::call(SYS_getsockopt, fd, SOL_SOCKET, option, &value, &size);
  return value;
}

Blocked blocked_on(const Caller& caller, const Descriptor& descriptor, bool writes) {
  timeval timeout{};
  socklen_t size = sizeof timeout;
  if (S_ISSOCK(descriptor.file.st_mode))
    sys::call(SYS_getsockopt, descriptor.fd, SOL_SOCKET, writes ? SO_SNDTIMEO : SO_RCVTIMEO, &timeout, &size);
  const Nanos limit = nanos_of(timeout).value_or(0);
  return {{.until = limit == 0 ? kNever : later(caller.run.now, limit),
           .retries = true,
           .is_outside = descriptor.reaches_outside(caller)},
          limit == 0 ? OnSignal::MayRestart : OnSignal::Fails,
          -EAGAIN};
}

// A call on a pipe or socket in blocking mode.
class Transfer {
 public:
  Transfer(const Caller& caller, const Syscall& call, Form form, const Descriptor& descriptor)
      : caller_(caller),
        call_(call),
        form_(form),
        descriptor_(descriptor),
        buffers_(buffers_of(call, form.layout)),
        flags_(form.flags_argument < 0 ? 0 : call.args[form.flags_argument]),
        is_inherited_pipe_(descriptor.kind == Descriptor::Kind::Inherited &&
                           S_ISFIFO(descriptor.file.st_mode)) {
    for (const iovec& buffer : buffers_) size_ += buffer.iov_len;
  }

  long run() {
    if (const Answer answer = advance(kPatienceMs)) return *answer;
    const long result = wait_and_retry(caller_, blocked_on(caller_, descriptor_, form_.writes),
                                       [this] { return advance(0); });
    return done_ != 0 ? static_cast<long>(done_) : result;
  }

 private:
  bool wants_all() const {
    if (form_.writes || is_inherited_pipe_) return true;
    return (flags_ & (MSG_WAITALL | MSG_PEEK)) == MSG_WAITALL &&
           socket_option(descriptor_.fd, SO_TYPE) == SOCK_STREAM;
  }

  Answer advance(int patience_ms) {
    for (;;) {
      const long moved = step(patience_ms);
      if (moved == -EAGAIN)
        return !form_.writes && is_inherited_pipe_ && done_ != 0 ? Answer{done_} : std::nullopt;
      if (moved <= 0) return done_ != 0 ? static_cast<long>(done_) : moved;
      done_ += moved;
      caller_.run.changes++;
      if (done_ >= size_ || !wants_all()) return done_;
    }
  }

  long step(int patience_ms) const {
    // A pipe that polls as writable has room for this much.
    const size_t max = is_inherited_pipe_ && form_.writes ? PIPE_BUF : SIZE_MAX;
    Syscall call = call_;
    std::vector<iovec> part;
    msghdr message{};
    if (done_ != 0 || size_ > max) {
      part = part_of(buffers_, done_, max);
      message = {.msg_iov = part.data(), .msg_iovlen = part.size()};
      call = form_.flags_argument < 0 ? Syscall{form_.writes ? SYS_writev : SYS_readv,
                                                {call.args[0], sys::word(part.data()), part.size()}}
                                      : Syscall{form_.writes ? SYS_sendmsg : SYS_recvmsg,
                                                {call.args[0], sys::word(&message), flags_}};
    }
    if (descriptor_.kind == Descriptor::Kind::Stream) return without_blocking(caller_, call, descriptor_.fd);
    return size_ == 0 && form_.layout != Layout::Opaque          ? caller_.forward(call)
           : is_ready(descriptor_.fd, form_.writes, patience_ms) ? caller_.forward(call)
                                                                 : -EAGAIN;
  }

  const Caller& caller_;
  Syscall call_;
  Form form_;
  const Descriptor& descriptor_;
  std::vector<iovec> buffers_;
  uint64_t flags_;
  bool is_inherited_pipe_;
  size_t size_ = 0;
  size_t done_ = 0;
};

long read_random(const Caller& caller, const Syscall& call, Layout layout) {
  size_t done = 0;
  for (const iovec& buffer : buffers_of(call, layout)) {
    const size_t filled = caller.run.fill_with_random({sys::word(buffer.iov_base)}, buffer.iov_len);
    done += filled;
    if (filled < buffer.iov_len) return done != 0 ? static_cast<long>(done) : -EFAULT;
  }
  return static_cast<long>(done);
}

bool asks_not_to_wait(const Syscall& call, Form form) {
  if (call.number == SYS_preadv2 || call.number == SYS_pwritev2) return (call.args[5] & RWF_NOWAIT) != 0;
  return form.flags_argument >= 0 &&
         (call.args[form.flags_argument] & (MSG_DONTWAIT | (form.writes ? 0 : MSG_ERRQUEUE | MSG_OOB))) != 0;
}

long move_data(const Caller& caller, const Syscall& call, Form form, const Descriptor& descriptor) {
  if (descriptor.kind == Descriptor::Kind::Immediate) {
    if (form.writes && S_ISREG(descriptor.file.st_mode))
      caller.run.files.note_written(descriptor.file, caller.date());
    return caller.forward(call);
  }
  const long flags = status_flags(descriptor.fd);
  if ((flags & O_ACCMODE) == (form.writes ? O_RDONLY : O_WRONLY) || (flags & O_PATH) != 0)
    return caller.forward(call);
  if (descriptor.kind == Descriptor::Kind::Random)
    return form.writes || form.flags_argument >= 0 ? caller.forward(call)
                                                   : read_random(caller, call, form.layout);
  if ((flags & O_NONBLOCK) != 0 || asks_not_to_wait(call, form)) return caller.forward(call);
  if (descriptor.kind != Descriptor::Kind::Device) return Transfer(caller, call, form, descriptor).run();
  // The caller's terminal takes its output without help from the run.
  const bool goes_on =
      form.writes ? caller.run.files.is_inherited(descriptor.file) : is_ready(descriptor.fd, false, 0);
  return goes_on ? caller.forward(call) : perform_away(caller, call);
}

void virtualize_signals_read(const Caller& caller, const std::vector<iovec>& buffers) {
  std::string records;
  for (const iovec& buffer : buffers) {
    std::string part(buffer.iov_len, 0);
    if (!engine::read_guest({sys::word(buffer.iov_base)}, part.data(), part.size())) return;
    records += part;
  }
  virtualize_signal_records(caller, records);
  size_t done = 0;
  for (const iovec& buffer : buffers) {
    store(sys::word(buffer.iov_base), &records[done], buffer.iov_len);
    done += buffer.iov_len;
  }
}

long transfer(const Caller& caller, Syscall call, Form form) {
  const Descriptor descriptor(caller, call.args[0]);
  const bool is_anonymous =
      descriptor.kind == Descriptor::Kind::Stream && (descriptor.file.st_mode & S_IFMT) == 0;
  if (is_anonymous && form.writes && form.flags_argument < 0 &&
      timer_behind(caller, descriptor.fd) != nullptr)
    return -EINVAL;
  if (call.number == SYS_sendmsg) {
    const OutgoingMessage message(caller, call.args[1]);
    call.args[1] = message.address();
    return move_data(caller, call, form, descriptor);
  }
  const long size = move_data(caller, call, form, descriptor);
  if (size >= 0 && call.number == SYS_recvmsg) virtualize_control_messages(caller, call.args[1]);
  if (is_anonymous && size >= static_cast<long>(sizeof(signalfd_siginfo)) &&
      guest::path_of(caller.thread, descriptor.fd).ends_with("[signalfd]"))
    virtualize_signals_read(caller, part_of(buffers_of(call, form.layout), 0, size));
  return size;
}

// sendmmsg and recvmmsg, one message at a time. As in the kernel, the timeout counts only after a message.
long transfer_messages(const Caller& caller, const Syscall& call) {
  const sys::Args& args = call.args;
  const long number = call.number == SYS_sendmmsg ? SYS_sendmsg : SYS_recvmsg;
  const uint32_t count = std::min<uint32_t>(args[2], IOV_MAX);
  const auto timeout = read_timespec(number == SYS_recvmsg ? args[4] : 0);
  if (!timeout) return timeout.error();
  if (count == 0) return caller.forward(call);
  const Nanos until = later(caller.run.now, *timeout);
  uint32_t done = 0;
  for (uint64_t flags = args[3] & ~uint64_t{MSG_WAITFORONE};
       done < count && (done == 0 || caller.run.now < until); done++) {
    const uint64_t entry = args[1] + done * sizeof(mmsghdr);
    long size = transfer(caller, {number, {args[0], entry, flags}}, *form_of(number));
    if (size >= 0) size = store(entry + offsetof(mmsghdr, msg_len), static_cast<uint32_t>(size));
    if (size < 0 && done == 0) return size;
    if (size < 0) break;
    if ((args[3] & MSG_WAITFORONE) != 0) flags |= MSG_DONTWAIT;
    caller.run.changes++;
  }
  if (until != kNever) store(args[4], timespec_of(until - std::min(until, caller.run.now)));
  return done;
}

// When the last packet came.
Answer packet_time(const Caller& caller, const Syscall& call) {
  const auto command = static_cast<uint32_t>(call.args[1]);
  const bool is_fine = command == SIOCGSTAMPNS_OLD || command == SIOCGSTAMPNS_NEW;
  if (!is_fine && command != SIOCGSTAMP_OLD && command != SIOCGSTAMP_NEW) return std::nullopt;
  if (const long error = caller.forward(call); error < 0) return error;
  return is_fine ? store(call.args[2], timespec_of(caller.date()))
                 : store(call.args[2], timeval_of(caller.date()));
}

long connect(const Caller& caller, const Syscall& call) {
  const Descriptor descriptor(caller, call.args[0]);
  if (!S_ISSOCK(descriptor.file.st_mode) || (status_flags(descriptor.fd) & O_NONBLOCK) != 0)
    return caller.forward(call);
  // Asking again is how a caller learns the outcome.
  const auto attempt = [&]() -> Answer {
    const long result = without_blocking(caller, call, descriptor.fd);
    return result == -EINPROGRESS || result == -EALREADY || result == -EAGAIN ? std::nullopt : Answer{result};
  };
  if (const Answer answer = attempt()) return *answer;
  Blocked blocked = blocked_on(caller, descriptor, true);
  blocked.after_timeout = -EINPROGRESS;
  return wait_and_retry(caller, blocked, attempt);
}

// sendfile and its kin, which may wait at either end.
long relay(const Caller& caller, Syscall call, uint64_t from_fd, uint64_t to_fd) {
  const Descriptor from(caller, from_fd);
  const Descriptor to(caller, to_fd);
  if (S_ISREG(to.file.st_mode)) caller.run.files.note_written(to.file, caller.date());
  // The caller falls back on read and write, which can be made to repeat.
  const auto is_simple = [](const Descriptor& end) {
    return end.kind == Descriptor::Kind::Immediate || end.kind == Descriptor::Kind::Stream;
  };
  // That call takes regular files only, and a bad descriptor is the kernel's to reject.
  if (call.number == SYS_copy_file_range || from.file.st_ino == 0 || to.file.st_ino == 0)
    return caller.forward(call);
  if (!is_simple(from) || !is_simple(to)) {
    return caller.refuse(
        fmt::format("{} with a device or an inherited pipe or socket", abi::syscall_name(call.number)),
        "only read and write can be made to repeat there", EINVAL);
  }
  const bool has_flags = call.number == SYS_splice || call.number == SYS_tee;
  const auto is_nonblocking = [](const Descriptor& end) {
    return end.kind == Descriptor::Kind::Stream && (status_flags(end.fd) & O_NONBLOCK) != 0;
  };
  const bool may_wait = !is_nonblocking(from) && !is_nonblocking(to) &&
                        !(has_flags && (call.args[call.number == SYS_tee ? 3 : 5] & SPLICE_F_NONBLOCK) != 0);
  const auto attempt = [&]() -> Answer {
    const bool has_input = from.kind != Descriptor::Kind::Stream || is_ready(from.fd, false, 0);
    // Without input it is made all the same, since the kernel rejects bad arguments before it waits.
    const Descriptor& waiting = has_input ? to : from;
    const long result = waiting.kind == Descriptor::Kind::Stream ? without_blocking(caller, call, waiting.fd)
                                                                 : caller.forward(call);
    return result == -EAGAIN && may_wait ? std::nullopt : Answer{result};
  };
  if (const Answer answer = attempt()) return *answer;
  const Wait wait{.retries = true, .is_outside = from.reaches_outside(caller) || to.reaches_outside(caller)};
  return wait_and_retry(caller, {wait, OnSignal::MayRestart}, attempt);
}

}  // namespace

Answer transfer_syscall(const Caller& caller, const Syscall& call) {
  if (const auto form = form_of(call.number)) return transfer(caller, call, *form);
  switch (call.number) {
    case SYS_connect: return connect(caller, call);
    case SYS_sendfile: return relay(caller, call, call.args[1], call.args[0]);
    case SYS_tee: return relay(caller, call, call.args[0], call.args[1]);
    case SYS_splice:
    case SYS_copy_file_range: return relay(caller, call, call.args[0], call.args[2]);
    case SYS_sendmmsg:
    case SYS_recvmmsg: return transfer_messages(caller, call);
    case SYS_ioctl: return packet_time(caller, call);
    default: return std::nullopt;
  }
}

}  // namespace skidless::hermetic
