#include "runtime/tools/hermetic/syscalls/descriptors.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <linux/magic.h>
#include <sys/socket.h>
#include <sys/statfs.h>
#include <sys/sysmacros.h>

#include "base/lifted_limit.h"
#include "base/number.h"
#include "runtime/guest/files.h"

namespace skidless::hermetic {
namespace {

Descriptor::Kind kind_of_device(dev_t device) {
  constexpr unsigned kMemoryDevices = 1;
  if (major(device) != kMemoryDevices) return Descriptor::Kind::Device;
  return minor(device) == 8 || minor(device) == 9 ? Descriptor::Kind::Random : Descriptor::Kind::Immediate;
}

bool has_peer_in_run(const Caller& caller, int socket) {
  int listens = 0;
  socklen_t size = sizeof listens;
  sys::call(SYS_getsockopt, socket, SOL_SOCKET, SO_ACCEPTCONN, &listens, &size);
  ucred peer{};
  size = sizeof peer;
  sys::call(SYS_getsockopt, socket, SOL_SOCKET, SO_PEERCRED, &peer, &size);
  return listens == 0 && caller.run.ids.shown(peer.pid) > IdTable::kCallersSession;
}

}  // namespace

Descriptor::Descriptor(const Caller& caller, uint64_t number) : fd(static_cast<int>(number)) {
  if (sys::call(SYS_fstat, fd, &file) < 0) return;
  switch (file.st_mode & S_IFMT) {
    case S_IFCHR: kind = kind_of_device(file.st_rdev); break;
    case S_IFIFO:
    case S_IFSOCK:
      kind = caller.run.files.is_inherited(file) ? Descriptor::Kind::Inherited : Descriptor::Kind::Stream;
      break;
    case 0: kind = Descriptor::Kind::Stream; break;
    default: break;
  }
}

bool Descriptor::reaches_outside(const Caller& caller) const {
  if (kind != Descriptor::Kind::Stream)
    return kind == Descriptor::Kind::Inherited || kind == Descriptor::Kind::Device;
  if (S_ISSOCK(file.st_mode)) return !has_peer_in_run(caller, fd);
  if (struct statfs system{}; S_ISFIFO(file.st_mode))
    return sys::call(SYS_fstatfs, fd, &system) < 0 || system.f_type != PIPEFS_MAGIC;
  const std::string name = guest::path_of(caller.thread, fd);
  if (name.ends_with("[eventpoll]")) {
    return std::ranges::any_of(descriptor_facts(caller, fd, "tfd:"), [&](int member) {
      // A member's number may have been closed and taken again since, even by this set.
      return guest::path_of(caller.thread, member) == name ||
             Descriptor(caller, member).reaches_outside(caller);
    });
  }
  return !name.ends_with("[eventfd]") && !name.ends_with("[signalfd]") && !name.ends_with("[pidfd]");
}

std::vector<int> descriptor_facts(const Caller& caller, int fd, std::string_view key) {
  const LiftedLimit room(RLIMIT_NOFILE);
  const guest::ThreadFd info(
      caller.thread, caller.thread.syscall(SYS_open, fmt::format("/proc/thread-self/fdinfo/{}", fd).c_str(),
                                           O_RDONLY | O_CLOEXEC));
  const std::string text = info ? guest::read_to_end(caller.thread, info.get()) : "";
  const std::string start = fmt::format("\n{}", key);
  std::vector<int> numbers;
  for (size_t at = text.find(start); at != std::string::npos; at = text.find(start, at))
    numbers.push_back(leading_number<int>(&text[at += start.size()]));
  return numbers;
}

}  // namespace skidless::hermetic
