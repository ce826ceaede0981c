// What stat says of a file, and the calls that change that. See file_table.h.
#include <fcntl.h>
#include <poll.h>
#include <sys/sysmacros.h>

#include <climits>
#include <cstdio>

#include "base/lifted_limit.h"
#include "common/abi/syscalls.h"
#include "runtime/engine/guest_memory.h"
#include "runtime/guest/syscalls/arguments.h"
#include "runtime/tools/hermetic/files/virtual_files.h"
#include "runtime/tools/hermetic/scheduler.h"
#include "runtime/tools/hermetic/syscalls/groups.h"
#include "runtime/tools/hermetic/syscalls/timer_descriptors.h"

namespace skidless::hermetic {
namespace {

constexpr uint64_t kHere = static_cast<uint64_t>(AT_FDCWD);

std::optional<struct stat> look_up(uint64_t directory, uint64_t path, uint64_t flags) {
  struct stat file {};
  const long result = path == 0 ? sys::call(SYS_fstat, directory, &file)
                                : sys::call(SYS_newfstatat, directory, path, &file, flags);
  return result == 0 ? std::optional(file) : std::nullopt;
}

long sys_stat(const Caller& caller, Syscall call, size_t index) {
  struct stat file {};
  const uint64_t address = std::exchange(call.args[index], sys::word(&file));
  if (const long error = caller.forward(call); error < 0) return error;
  caller.run.files.virtualize(file);
  return store(address, file);
}

long extended_status(const Caller& caller, Syscall call) {
  struct statx file {};
  const uint64_t address = std::exchange(call.args[4], sys::word(&file));
  call.args[3] |= STATX_BASIC_STATS;
  if (const long error = caller.forward(call); error < 0) return error;
  struct stat plain {
    .st_dev = makedev(file.stx_dev_major, file.stx_dev_minor), .st_ino = file.stx_ino,
    .st_nlink = file.stx_nlink, .st_mode = file.stx_mode, .st_blksize = file.stx_blksize,
    .st_blocks = static_cast<blkcnt_t>(file.stx_blocks),
    .st_atim = {file.stx_atime.tv_sec, file.stx_atime.tv_nsec},
    .st_mtim = {file.stx_mtime.tv_sec, file.stx_mtime.tv_nsec}, .st_ctim = {
      file.stx_ctime.tv_sec,
      file.stx_ctime.tv_nsec
    }
  };
  caller.run.files.virtualize(plain);
  const auto stamp = [](timespec time) {
    return statx_timestamp{time.tv_sec, static_cast<uint32_t>(time.tv_nsec)};
  };
  file.stx_dev_major = major(plain.st_dev);
  file.stx_dev_minor = minor(plain.st_dev);
  file.stx_ino = plain.st_ino;
  file.stx_nlink = plain.st_nlink;
  file.stx_atime = stamp(plain.st_atim);
  file.stx_mtime = stamp(plain.st_mtim);
  file.stx_ctime = stamp(plain.st_ctim);
  file.stx_mask &= ~STATX_BTIME;
  file.stx_btime = {};
  return store(address, file);
}

// The file that the syscall's last path names, or else its first descriptor.
std::optional<struct stat> look_up_target(const Syscall& call) {
  const auto [first, second] = guest::path_arguments(call);
  const guest::PathArgument& path = second.index >= 0 ? second : first;
  if (path.address(call) == 0) return look_up(call.args[0], 0, 0);
  return look_up(path.directory, path.address(call),
                 AT_EMPTY_PATH | (path.follows ? 0 : AT_SYMLINK_NOFOLLOW));
}

// One without a name, reached through /dev/fd. Opening that never waits.
bool is_plain_pipe(const struct stat& fifo) {
  const LiftedLimit room(RLIMIT_NOFILE);
  std::array<int, 2> sample{};
  if (sys::call(SYS_pipe2, &sample, O_CLOEXEC) < 0) return false;
  const auto file = look_up(sample[0], 0, 0);
  for (const int end : sample) sys::call(SYS_close, end);
  return file && file->st_dev == fifo.st_dev;
}

// Opening a FIFO waits for its other end. A reader holds it open meanwhile, so that a writer can succeed.
long open_fifo(const Caller& caller, uint64_t directory, uint64_t path, uint64_t flags) {
  const Blocked blocked{{.retries = true, .is_outside = true}, OnSignal::MayRestart};
  const auto attempt = [&]() -> Answer {
    const long fd = caller.forward({SYS_openat, {directory, path, flags | O_NONBLOCK}});
    return fd != -ENXIO ? Answer{fd} : std::nullopt;
  };
  const Answer first = attempt();
  const long fd = first ? *first : wait_and_retry(caller, blocked, attempt);
  if (fd < 0) return fd;
  // Without a writer, there is an end of file to see. If one has come and gone, there is a hang-up.
  const auto has_met_writer = [&]() -> Answer {
    pollfd entry{static_cast<int>(fd), POLLIN};
    if (sys::call(SYS_poll, &entry, 1, 0) == 1) return 0;
    const LiftedLimit room(RLIMIT_NOFILE);
    std::array<int, 2> spare{};
    if (sys::call(SYS_pipe2, &spare, O_CLOEXEC) < 0) return 0;
    const long copied = sys::call(SYS_tee, fd, spare[1], 1, SPLICE_F_NONBLOCK);
    for (const int end : spare) sys::call(SYS_close, end);
    return copied != 0 ? Answer{0} : std::nullopt;
  };
  caller.run.changes++;
  const long error = (flags & O_ACCMODE) != O_RDONLY || has_met_writer()
                         ? 0
                         : wait_and_retry(caller, blocked, has_met_writer);
  sys::call(SYS_fcntl, fd, F_SETFL, flags);
  if (error < 0) sys::call(SYS_close, fd);
  return error < 0 ? error : fd;
}

long open_file(const Caller& caller, const Syscall& call, const guest::OpenRequest& request) {
  const uint64_t directory = request.path.directory;
  const uint64_t path = request.path.address(call);
  const uint64_t flags = request.how.flags;
  const bool may_wait =
      (flags & (O_NONBLOCK | O_DIRECTORY | O_PATH | O_EXCL)) == 0 && (flags & O_ACCMODE) != O_RDWR;
  const auto before = may_wait || (flags & O_CREAT) != 0 ? look_up(directory, path, 0) : std::nullopt;
  if (may_wait && before && S_ISFIFO(before->st_mode) && !is_plain_pipe(*before))
    return open_fifo(caller, directory, path, flags);
  const long fd = caller.forward(call);
  const bool creates = (flags & O_CREAT) != 0 && !before;
  if (fd < 0 || (!creates && (flags & O_TRUNC) == 0)) return fd;
  if (creates) caller.run.files.note_directories_changed(caller.date());
  if (const auto file = look_up(fd, 0, 0); file && S_ISREG(file->st_mode))
    caller.run.files.note_written(*file, caller.date());
  return fd;
}

long change_directory(const Caller& caller, const Syscall& call) {
  const long result = caller.forward(call);
  if (result == 0) caller.run.files.note_directories_changed(caller.date());
  return result;
}

// For a call that takes the name away from whatever has it.
long remove_name(const Caller& caller, const Syscall& call) {
  const auto victim = look_up_target(call);
  const long result = change_directory(caller, call);
  if (result == 0 && victim && (S_ISDIR(victim->st_mode) || victim->st_nlink == 1))
    caller.run.files.note_deleted(*victim);
  return result;
}

long resize(const Caller& caller, const Syscall& call) {
  const long result = caller.forward(call);
  if (const auto file = result == 0 ? look_up_target(call) : std::nullopt)
    caller.run.files.note_written(*file, caller.date());
  return result;
}

long change_status(const Caller& caller, const Syscall& call) {
  const long result = caller.forward(call);
  if (const auto file = result == 0 ? look_up_target(call) : std::nullopt)
    caller.run.files.note_status_changed(*file, caller.date());
  return result;
}

// A virtual date, as `cp -p` passes on, must not reach the disk: there it would lie in the future.
long set_times(const Caller& caller, Syscall call) {
  auto times = call.args[2] != 0 ? engine::read_guest<std::array<timespec, 2>>({call.args[2]}) : std::nullopt;
  Nanos date = caller.date();
  if (times) {
    for (timespec& time : *times) {
      const Nanos wanted = nanos_of(time).value_or(0);
      if (wanted < kDateAtStart || wanted > caller.date()) continue;
      if (&time == &times->back()) date = wanted;
      time.tv_nsec = UTIME_NOW;
    }
    call.args[2] = sys::word(times->data());
  }
  const long result = caller.forward(call);
  if (const auto file = result == 0 ? look_up_target(call) : std::nullopt)
    caller.run.files.note_times_set(*file, date);
  return result;
}

long working_directory(const Caller& caller, uint64_t address, uint64_t room) {
  std::array<char, PATH_MAX> path;
  const long size = caller.forward({SYS_getcwd, {sys::word(path.data()), path.size()}});
  if (size < 0) return size;
  std::string shown = path.data();
  if (shown.starts_with("/proc/")) shown = shown_proc_path(caller.run.ids, shown);
  if (shown.size() >= room) return -ERANGE;
  return store(address, shown.c_str(), shown.size() + 1) < 0 ? -EFAULT : static_cast<long>(shown.size() + 1);
}

// The caller's listings and timers, for guest::follow.
struct CallersTable {
  const Caller& caller;

  void unshare() const {
    caller.context.listings.unshare();
    unshare_timer_descriptors(caller.run, caller.thread, caller.task);
  }
  void close(uint32_t first, uint32_t last) const {
    caller.context.listings.close(first, last);
    drop_timer_descriptors(caller.run, caller.task, first, last);
  }
  void duplicate(int original, int copy) const {
    close(copy, copy);
    caller.context.listings.duplicate(original, copy);
    if (const Timer* timer = timer_behind(caller, original)) add_timer_descriptor(caller, copy, *timer);
  }
};

// The older calls have coarser times, in pairs of `Time`.
template <typename Time>
long set_old_times(const Caller& caller, uint64_t directory, uint64_t path, uint64_t address) {
  if (address == 0) return set_times(caller, {SYS_utimensat, {directory, path}});
  const auto given = engine::read_guest<std::array<Time, 2>>({address});
  if (!given) return -EFAULT;
  std::array<timespec, 2> times{};
  for (size_t i = 0; i < times.size(); i++) {
    if constexpr (std::is_same_v<Time, timeval>) {
      if (static_cast<uint64_t>((*given)[i].tv_usec) >= kSecond / kMicrosecond) return -EINVAL;
      TIMEVAL_TO_TIMESPEC(&(*given)[i], &times[i]);
    } else {
      times[i].tv_sec = (*given)[i];
    }
  }
  return set_times(caller, {SYS_utimensat, {directory, path, sys::word(times.data())}});
}

}  // namespace

Answer status_syscall(const Caller& caller, const Syscall& call) {
  switch (call.number) {
    case SYS_stat:
    case SYS_lstat:
    case SYS_fstat: return sys_stat(caller, call, 1);
    case SYS_newfstatat: return sys_stat(caller, call, 2);
    case SYS_ustat:
      return caller.forward({SYS_ustat, {caller.run.files.real_device(call.args[0]), call.args[1]}});
    case SYS_getcwd: return working_directory(caller, call.args[0], call.args[1]);
    case SYS_statx: return extended_status(caller, call);
    default: return std::nullopt;
  }
}

Answer file_syscall(const Caller& caller, const Syscall& call) {
  const sys::Args& args = call.args;
  if (const auto request = guest::open_request(call)) return open_file(caller, call, *request);
  if (const auto change = guest::descriptor_change(call))
    return guest::follow(CallersTable{caller}, change, [&] { return caller.forward(call); });
  switch (call.number) {
    case SYS_openat2: return caller.forward(call);
    case SYS_mkdir:
    case SYS_mkdirat:
    case SYS_mknod:
    case SYS_mknodat:
    case SYS_link:
    case SYS_linkat:
    case SYS_symlink:
    case SYS_symlinkat: return change_directory(caller, call);
    case SYS_unlink:
    case SYS_rmdir:
    case SYS_unlinkat:
    case SYS_rename:
    case SYS_renameat: return remove_name(caller, call);
    case SYS_renameat2:
      return (args[4] & RENAME_EXCHANGE) != 0 ? change_directory(caller, call) : remove_name(caller, call);
    case SYS_truncate:
    case SYS_ftruncate:
    case SYS_fallocate: return resize(caller, call);
    case SYS_chmod:
    case SYS_fchmod:
    case SYS_fchmodat:
    case abi::kSysFchmodat2:
    case SYS_chown:
    case SYS_lchown:
    case SYS_fchown:
    case SYS_fchownat: return change_status(caller, call);
    case SYS_utime: return set_old_times<time_t>(caller, kHere, args[0], args[1]);
    case SYS_utimes: return set_old_times<timeval>(caller, kHere, args[0], args[1]);
    case SYS_futimesat: return set_old_times<timeval>(caller, args[0], args[1], args[2]);
    case SYS_utimensat: return set_times(caller, call);
    default: return std::nullopt;
  }
}

}  // namespace skidless::hermetic
