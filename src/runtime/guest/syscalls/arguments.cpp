#include "runtime/guest/syscalls/arguments.h"

#include <linux/close_range.h>
#include <sched.h>
#include <sys/mount.h>

#include <csignal>

#include "runtime/engine/guest_memory.h"

namespace skidless::guest {
namespace {

using abi::Arg;
using abi::Type;

std::span<const Arg> arguments_of(long number) {
  const abi::Row* row = abi::call_row(number);
  return row != nullptr ? std::span<const Arg>(row->args) : std::span<const Arg>();
}

// A pointer to a pointer and a size, for a syscall that has no two arguments left.
MaskArgument mask_behind(uint64_t address) {
  if (address == 0) return {};
  const auto pair = engine::read_guest<std::array<uint64_t, 2>>({address});
  return pair ? MaskArgument{{(*pair)[0]}, (*pair)[1]} : MaskArgument{.is_unreadable = true};
}

}  // namespace

std::array<PathArgument, 2> path_arguments(const Syscall& call) {
  std::array<PathArgument, 2> paths;
  const std::span<const Arg> args = arguments_of(call.number);
  // Otherwise mount's source may be any text.
  const size_t first = call.number == SYS_mount && (call.args[3] & (MS_BIND | MS_MOVE)) == 0 ? 1 : 0;
  for (size_t i = first, found = 0; i < args.size(); i++) {
    if (args[i].type != Type::Path) continue;
    const bool is_relative = i > 0 && args[i - 1].type == Type::Directory;
    paths.at(found++) = {static_cast<int>(i), is_relative ? static_cast<int>(call.args[i - 1]) : AT_FDCWD,
                         args[i].follows_link(call.args)};
  }
  return paths;
}

std::optional<OpenRequest> open_request(const Syscall& call) {
  const sys::Args& args = call.args;
  std::optional<open_how> how;
  if (call.number == SYS_open) how = {static_cast<uint32_t>(args[1]), args[2]};
  if (call.number == SYS_creat) how = {O_CREAT | O_WRONLY | O_TRUNC, args[1]};
  if (call.number == SYS_openat) how = {static_cast<uint32_t>(args[2]), args[3]};
  if (call.number == SYS_openat2 && args[3] >= sizeof(open_how))
    how = engine::read_guest<open_how>({args[2]});
  if (!how) return std::nullopt;
  OpenRequest request{path_arguments(call)[0], *how};
  request.path.follows =
      (how->flags & O_NOFOLLOW) == 0 && (how->flags & (O_CREAT | O_EXCL)) != (O_CREAT | O_EXCL);
  return request;
}

uint8_t pid_arguments(const Syscall& call) {
  const abi::Description description(call.number, call.args);
  uint8_t pids = 0;
  for (size_t i = 0; i < call.args.size(); i++) pids |= description.arg(i).type == Type::Pid ? 1 << i : 0;
  return pids;
}

bool is_clone(long number) {
  return number == SYS_clone || number == SYS_clone3 || number == SYS_fork || number == SYS_vfork;
}

bool may_wait(const Syscall& call) {
  const abi::Description description(call.number, call.args);
  const abi::Row* row = description.family() != nullptr ? description.command() : description.call();
  return row == nullptr || call.number == SYS_restart_syscall ||
         row->waiting.blocking != abi::Blocking::Never ||
         description.call()->waiting.blocking != abi::Blocking::Never;
}

// The signal comes behind whom it is for.
int signal_sent_by(const Syscall& call) {
  const std::span<const Arg> args = arguments_of(call.number);
  const auto signal = std::ranges::find(args, Type::Signal, &Arg::type);
  return signal != args.begin() && signal != args.end() ? static_cast<int>(call.args[signal - args.begin()])
                                                        : 0;
}

bool sends_stop_signal(const Syscall& call) {
  const int signal = signal_sent_by(call);
  return signal == SIGSTOP || signal == SIGTSTP || signal == SIGTTIN || signal == SIGTTOU;
}

MaskArgument mask_argument(const Syscall& call) {
  constexpr uint64_t kRingExtendedArgument = 8;
  if (call.number == SYS_io_uring_enter && (call.args[3] & kRingExtendedArgument) != 0)
    return mask_behind(call.args[4]);
  const std::span<const Arg> args = arguments_of(call.number);
  for (size_t i = 0; i < args.size(); i++) {
    if (args[i].type == Type::SignalMask) return {{call.args[i]}, call.args.at(i + 1)};
    if (args[i].type == Type::SignalMaskAndSize) return mask_behind(call.args[i]);
  }
  return {};
}

std::optional<TimeoutArgument> timeout_argument(long number) {
  const std::span<const Arg> args = arguments_of(number);
  for (size_t i = 0; i < args.size(); i++) {
    const Type type = args[i].type;
    if (type == Type::Milliseconds || type == Type::Timeval || type == Type::Timespec)
      return TimeoutArgument{i, type, args[i].shape != abi::Shape::None};
  }
  return std::nullopt;
}

DescriptorChange descriptor_change(const Syscall& call) {
  const auto first = static_cast<uint32_t>(call.args[0]);
  const auto second = static_cast<uint32_t>(call.args[1]);
  const DescriptorChange duplicate{.duplicated = static_cast<int>(first)};
  switch (call.number) {
    case SYS_close: return {.first_closed = first, .last_closed = first};
    case SYS_close_range: {
      const auto flags = static_cast<uint32_t>(call.args[2]);
      if ((flags & ~(CLOSE_RANGE_UNSHARE | CLOSE_RANGE_CLOEXEC)) != 0) return {};
      const bool unshares = (flags & CLOSE_RANGE_UNSHARE) != 0;
      return (flags & CLOSE_RANGE_CLOEXEC) != 0 ? DescriptorChange{unshares}
                                                : DescriptorChange{unshares, first, second};
    }
    case SYS_dup:
    case SYS_dup2:
    case SYS_dup3: return duplicate;
    case SYS_fcntl: return second == F_DUPFD || second == F_DUPFD_CLOEXEC ? duplicate : DescriptorChange{};
    case SYS_unshare: return {.unshares = (first & CLONE_FILES) != 0};
    default: return {};
  }
}

}  // namespace skidless::guest
