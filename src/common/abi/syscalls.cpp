#include "common/abi/syscalls.h"

#include <sys/syscall.h>

#include <utility>

namespace skidless::abi {
namespace {

constexpr std::pair<long, long> kI386[] = {
    {1, SYS_exit},     {2, SYS_fork},      {3, SYS_read},      {4, SYS_write},         {5, SYS_open},
    {6, SYS_close},    {10, SYS_unlink},   {20, SYS_getpid},   {37, SYS_kill},         {41, SYS_dup},
    {42, SYS_pipe},    {63, SYS_dup2},     {64, SYS_getppid},  {158, SYS_sched_yield}, {199, SYS_getuid},
    {200, SYS_getgid}, {201, SYS_geteuid}, {202, SYS_getegid}, {224, SYS_gettid},      {252, SYS_exit_group}};

}  // namespace

std::optional<long> from_i386(long number) {
  for (const auto& [old, current] : kI386) {
    if (old == number) return current;
  }
  return std::nullopt;
}

}  // namespace skidless::abi
