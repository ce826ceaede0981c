#include "runtime/guest/overlay/path_syscalls.h"

#include <fmt/core.h>
#include <sys/sysmacros.h>

#include <climits>

#include "base/fd.h"
#include "base/lifted_limit.h"
#include "base/text.h"
#include "runtime/engine/guest_memory.h"
#include "runtime/guest/files.h"
#include "runtime/guest/machine.h"
#include "runtime/guest/overlay/resolver.h"
#include "runtime/guest/syscalls/arguments.h"
#include "runtime/guest/syscalls/proc_files.h"

namespace skidless::guest {
namespace {

// Empty if the kernel is going to reject it.
std::optional<std::string> read_path(const Syscall& call, PathArgument argument) {
  const uint64_t address = argument.address(call);
  auto path = address != 0 ? engine::read_guest_string({address}, PATH_MAX) : std::nullopt;
  return path && path->size() < PATH_MAX ? path : std::nullopt;
}

bool is_hidden(const Resolution& found) { return std::holds_alternative<overlay::Hidden>(found.file); }

// Only a tool's layer has files that the host lacks, and hides some that the host would deny.
bool may_fail_for_overlay(Thread& thread, long error, PathArgument argument, const std::string& path) {
  return error != kNotStarted && error != kRestart && !thread.machine.overlay_layers.empty() &&
         may_meet_overlay(argument.directory, path, argument.follows);
}

// If no link is on the way, the path ends in the file's own name. Without tools, that name tells whether the
// overlay has the file. Has no result if the call must be made as the guest made it.
std::optional<long> open_without_links(Thread& thread, const Syscall& call, OpenRequest request,
                                       std::string_view path) {
  if (!thread.machine.makes_direct_syscalls || call.number == SYS_openat2 ||
      is_proc_file_name(base_name(path)))
    return std::nullopt;
  if ((request.how.flags & O_CREAT) == 0 && (request.how.flags & O_TMPFILE) != O_TMPFILE)
    request.how.mode = 0;
  request.how.resolve = RESOLVE_NO_SYMLINKS;
  const long fd = thread.perform({SYS_openat2,
                                  {sys::word(request.path.directory), call.args[request.path.index],
                                   sys::word(&request.how), sizeof(open_how)}});
  // openat2 is stricter about flags, and some containers' filters do not know it.
  return fd == -ELOOP || fd == -EINVAL || fd == -ENOSYS || fd == -EPERM ? std::nullopt : std::optional(fd);
}

// A memfd is open for writing too, so a splice to it would wait for data where the real file gives EBADF.
void reopen_for_reading(int fd, uint64_t flags) {
  const LiftedLimit spare(RLIMIT_NOFILE);
  const Fd reading(sys::call(SYS_open, fmt::format("/proc/thread-self/fd/{}", fd).c_str(),
                             O_RDONLY | O_CLOEXEC | (flags & O_NONBLOCK)));
  if (reading) sys::call(SYS_dup3, reading.get(), fd, O_CLOEXEC);
}

long open_text(Thread& thread, const Syscall& call, uint64_t flags, const Resolution& found) {
  const long fd = thread.perform(call);
  if (fd < 0 && (fd != -ENOENT || found.place.pid != 0)) return fd;
  const auto text = std::get<overlay::Text>(found.file).make(static_cast<int>(fd));
  if (!text) {
    if (fd >= 0) thread.syscall(SYS_lseek, fd, 0, SEEK_SET);
    return fd;
  }
  // The copy takes over its number, so the guest needs no descriptor to spare.
  if (fd >= 0) thread.syscall(SYS_close, fd);
  const std::string name = found.place.pid == 0 ? found.place.name : std::string(found.place.task_entry());
  ThreadFd copy = memory_file(thread, name.c_str(), *text);
  if (!copy) {
    thread.machine.refuse(fmt::format("the program's own {}", found.place.name), describe_errno(copy.get()));
    return thread.perform(call);
  }
  thread.syscall(SYS_fchmod, copy.get(), S_IRUSR | S_IRGRP | S_IROTH);
  reopen_for_reading(copy.get(), flags);
  if ((flags & O_CLOEXEC) == 0) thread.syscall(SYS_fcntl, copy.get(), F_SETFD, 0);
  return copy.release();
}

long open_resolved(Thread& thread, Syscall call, OpenRequest request, const Resolution& found) {
  if (is_hidden(found)) return -ENOENT;
  if (found.is_rewritten) {
    call.args[request.path.index] = sys::word(found.path.c_str());
    // The guest's own path has passed these checks.
    request.how.resolve &= ~uint64_t{RESOLVE_BENEATH | RESOLVE_IN_ROOT | RESOLVE_NO_XDEV};
    if (call.number == SYS_openat2)
      call.args = {call.args[0], call.args[1], sys::word(&request.how), sizeof(open_how)};
  }
  const uint64_t flags = request.how.flags;
  const bool reads_only = (flags & O_ACCMODE) == O_RDONLY;
  if (std::holds_alternative<overlay::Text>(found.file) && reads_only && (flags & O_PATH) == 0)
    return open_text(thread, call, flags, found);
  const long fd = thread.perform(call);
  if (const auto* watched = std::get_if<overlay::Watched>(&found.file);
      watched != nullptr && fd >= 0 && !reads_only)
    watched->opened();
  return fd;
}

// The fields that may_be_overlaid needs, from what the call has stored.
std::optional<struct stat> stored_status(const Syscall& call) {
  if (call.number != SYS_statx)
    return engine::read_guest<struct stat>({call.args[call.number == SYS_newfstatat ? 2 : 1]});
  const auto file = engine::read_guest<struct statx>({call.args[4]});
  if (!file) return std::nullopt;
  struct stat plain {};
  plain.st_dev = makedev(file->stx_dev_major, file->stx_dev_minor);
  plain.st_mode = file->stx_mode;
  plain.st_size = static_cast<off_t>(file->stx_size);
  plain.st_blksize = file->stx_blksize;
  plain.st_blocks = static_cast<blkcnt_t>(file->stx_blocks);
  return plain;
}

long read_virtual_link(Thread& thread, Syscall call, size_t buffer_index, const overlay::Link& link) {
  std::array<char, PATH_MAX> text;
  const GuestAddr buffer{std::exchange(call.args[buffer_index], sys::word(text.data()))};
  const auto room = static_cast<int>(std::exchange(call.args[buffer_index + 1], text.size()));
  if (room <= 0) return -EINVAL;
  const long size = thread.perform(call);
  if (size < 0) return size;
  const std::string target = link.edit({text.data(), static_cast<size_t>(size)}).substr(0, room);
  return engine::write_guest(buffer, target.data(), target.size()) ? static_cast<long>(target.size())
                                                                   : -EFAULT;
}

bool needs_resolving(PathArgument argument, const std::string& path) {
  return is_spelled_as_system_path(path) || may_meet_overlay(argument.directory, path, argument.follows);
}

long sys_readlink(Thread& thread, Syscall call, PathArgument argument) {
  const auto path = read_path(call, argument);
  if (!path || !needs_resolving(argument, *path)) return thread.perform(call);
  const Resolution found = resolve(thread, argument.directory, *path, false);
  // Nothing is hidden from one who has it open.
  if (is_hidden(found)) return path->empty() ? thread.perform(call) : -ENOENT;
  call.args[argument.index] = sys::word(found.path.c_str());
  const auto* link = std::get_if<overlay::Link>(&found.file);
  return link != nullptr ? read_virtual_link(thread, call, argument.index + 1, *link) : thread.perform(call);
}

long sys_stat(Thread& thread, Syscall call, PathArgument argument) {
  const auto path = read_path(call, argument);
  if (!path || path->empty()) return thread.perform(call);
  std::optional<long> result;
  if (!is_spelled_as_system_path(*path)) {
    result = thread.perform(call);
    const auto file = *result == 0 ? stored_status(call) : std::nullopt;
    if (!(file ? may_be_overlaid(*file) : may_fail_for_overlay(thread, *result, argument, *path)))
      return *result;
  }
  const Resolution found = resolve(thread, argument.directory, *path, argument.follows);
  if (is_hidden(found)) return -ENOENT;
  call.args[argument.index] = sys::word(found.path.c_str());
  return result && !found.is_rewritten ? *result : thread.perform(call);
}

}  // namespace

long sys_open(Thread& thread, const Syscall& call) {
  const OpenRequest request = open_request(call).value_or(OpenRequest{});
  const PathArgument& argument = request.path;
  auto path = read_path(call, argument);
  if (!path || path->empty()) return thread.perform(call);
  if (const auto fd = open_without_links(thread, call, request, *path)) return *fd;
  if (request.how.resolve == 0 && is_spelled_as_system_path(*path))
    return open_resolved(thread, call, request, resolve(thread, argument.directory, *path, argument.follows));

  const long fd = thread.perform(call);
  if ((request.how.resolve & RESOLVE_IN_ROOT) != 0) path->insert(0, "./");
  struct stat file {};
  const bool needs_look =
      fd >= 0 ? sys::call(SYS_fstat, fd, &file) == 0 && may_be_overlaid(file)
              : fd != -EXDEV && fd != -ELOOP && may_fail_for_overlay(thread, fd, argument, *path);
  if (!needs_look) return fd;
  // Links and dots mean something else under such a root, so the descriptor says where they have led.
  const Resolution found = fd >= 0 && (request.how.resolve & RESOLVE_IN_ROOT) != 0
                               ? resolve(thread, static_cast<int>(fd), "", false)
                               : resolve(thread, argument.directory, std::move(*path), argument.follows);
  if (!found.is_rewritten && found.file.index() == 0) return fd;
  if (fd >= 0) thread.syscall(SYS_close, fd);
  return open_resolved(thread, call, request, found);
}

long path_syscall(Thread& thread, const Syscall& call) {
  const auto arguments = path_arguments(call);
  if (arguments[0].index < 0) return thread.perform(call);
  switch (call.number) {
    case SYS_stat:
    case SYS_lstat:
    case SYS_newfstatat:
    case SYS_statx: return sys_stat(thread, call, arguments[0]);
    case SYS_readlink:
    case SYS_readlinkat: return sys_readlink(thread, call, arguments[0]);
    default: break;
  }
  Syscall performed = call;
  std::array<Resolution, 2> found;
  for (size_t i = 0; i < arguments.size(); i++) {
    const PathArgument& argument = arguments[i];
    // Without a tool's layer, only what lies behind a link can matter to these calls.
    if (!argument.follows && thread.machine.overlay_layers.empty()) continue;
    const auto path = read_path(call, argument);
    if (!path || path->empty() || !needs_resolving(argument, *path)) continue;
    found[i] = resolve(thread, argument.directory, *path, argument.follows);
    if (is_hidden(found[i])) return -ENOENT;
    if (found[i].is_rewritten) performed.args[argument.index] = sys::word(found[i].path.c_str());
  }
  return thread.perform(performed);
}

}  // namespace skidless::guest
