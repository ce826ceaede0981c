#include "abi/syscalls.h"

#include <sys/syscall.h>

#include <array>
#include <initializer_list>
#include <utility>

namespace skidless::abi {
namespace {

constexpr auto kDescriptorArguments = [] {
  std::array<uint8_t, 512> table{};
  const auto argument = [&](int index, std::initializer_list<long> calls) {
    for (const long call : calls) table[call] |= 1 << index;
  };
  // clang-format off
  argument(0, {
      SYS_read, SYS_write, SYS_close, SYS_fstat, SYS_lseek, SYS_ioctl, SYS_pread64, SYS_pwrite64, SYS_readv,
      SYS_writev, SYS_preadv, SYS_pwritev, SYS_preadv2, SYS_pwritev2, SYS_dup, SYS_dup2, SYS_dup3, SYS_fcntl,
      SYS_flock, SYS_fsync, SYS_fdatasync, SYS_syncfs, SYS_sync_file_range, SYS_ftruncate, SYS_fallocate,
      SYS_fadvise64, SYS_readahead, SYS_getdents, SYS_getdents64, SYS_fchdir, SYS_fchmod, SYS_fchown,
      SYS_fstatfs, SYS_fsetxattr, SYS_fgetxattr, SYS_flistxattr, SYS_fremovexattr, SYS_sendfile, SYS_splice,
      SYS_tee, SYS_vmsplice, SYS_copy_file_range, SYS_connect, SYS_accept, SYS_accept4, SYS_bind, SYS_listen,
      SYS_shutdown, SYS_sendto, SYS_recvfrom, SYS_sendmsg, SYS_recvmsg, SYS_sendmmsg, SYS_recvmmsg,
      SYS_getsockname, SYS_getpeername, SYS_setsockopt, SYS_getsockopt, SYS_epoll_ctl, SYS_epoll_wait,
      SYS_epoll_pwait, SYS_epoll_pwait2, SYS_openat, SYS_openat2, SYS_mkdirat, SYS_mknodat, SYS_fchownat,
      SYS_futimesat, SYS_newfstatat, SYS_statx, SYS_unlinkat, SYS_renameat, SYS_renameat2, SYS_linkat,
      SYS_readlinkat, SYS_fchmodat, kSysFchmodat2, SYS_faccessat, SYS_faccessat2, SYS_utimensat, SYS_execveat,
      SYS_setns});
  // clang-format on
  argument(1, {SYS_sendfile, SYS_tee, SYS_symlinkat});
  argument(2, {SYS_splice, SYS_copy_file_range, SYS_epoll_ctl, SYS_renameat, SYS_renameat2, SYS_linkat});
  argument(4, {SYS_mmap});
  return table;
}();

constexpr std::pair<long, long> kI386[] = {
    {1, SYS_exit},     {2, SYS_fork},      {3, SYS_read},      {4, SYS_write},         {5, SYS_open},
    {6, SYS_close},    {10, SYS_unlink},   {20, SYS_getpid},   {37, SYS_kill},         {41, SYS_dup},
    {42, SYS_pipe},    {63, SYS_dup2},     {64, SYS_getppid},  {158, SYS_sched_yield}, {199, SYS_getuid},
    {200, SYS_getgid}, {201, SYS_geteuid}, {202, SYS_getegid}, {224, SYS_gettid},      {252, SYS_exit_group}};

}  // namespace

uint8_t descriptor_arguments(long number) {
  return static_cast<size_t>(number) < kDescriptorArguments.size() ? kDescriptorArguments[number] : 0;
}

std::optional<long> from_i386(long number) {
  for (const auto& [old, current] : kI386) {
    if (old == number) return current;
  }
  return std::nullopt;
}

}  // namespace skidless::abi
