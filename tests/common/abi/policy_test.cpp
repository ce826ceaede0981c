// What is refused, what may wait, and how a call reads.
#include <fcntl.h>
#include <gtest/gtest.h>
#include <linux/futex.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "common/abi/syscall_policy.h"
#include "common/abi/syscall_text.h"
#include "common/abi/syscalls.h"
#include "common/abi/trial.h"

namespace skidless::test {
namespace {

using abi::Blocking;

std::string refusal(const TrialCall& made) {
  const auto refused = abi::refusal_of(made.number, made.args);
  if (!refused) return "allowed";
  EXPECT_FALSE(refused->reason.empty());
  return refused->what + ": " + abi::describe_result(made.number, refused->error);
}

Blocking blocking(const TrialCall& made) { return abi::blocking_of(made.number, made.args); }

std::string text(const TrialCall& made, const std::vector<std::string>& texts = {}) {
  return abi::describe_syscall(made.number, made.args, texts);
}

TEST(CallTable, HasEveryCallOfLinux618) {
  for (long number = -1; number < 600; number++) {
    const bool exists = (number >= 0 && number <= 336) || (number >= 424 && number <= 469);
    EXPECT_EQ(!abi::syscall_name(number).empty(), exists) << number;
  }
}

TEST(CallTable, KnowsWhichArgumentsAreDescriptorsAndTexts) {
  EXPECT_EQ(abi::descriptor_arguments(SYS_renameat), 0b101);
  EXPECT_EQ(abi::descriptor_arguments(SYS_mmap), 0b10000);
  // The second is only a number to be taken.
  EXPECT_EQ(abi::descriptor_arguments(SYS_dup2), 0b1);
  EXPECT_EQ(abi::descriptor_arguments(-1), 0);
  EXPECT_EQ(abi::text_arguments(SYS_renameat), 0b1010);
}

TEST(CallPolicy, RefusesByName) {
  EXPECT_EQ(refusal(call(SYS_read)), "allowed");
  EXPECT_EQ(refusal(call(999)), "system call 999: -1 ENOSYS");
  EXPECT_EQ(refusal(call(SYS_io_uring_setup)), "system call io_uring_setup: -1 ENOSYS");
  EXPECT_EQ(refusal(call(SYS_pkey_alloc)), "system call pkey_alloc: -1 ENOSPC");
  EXPECT_EQ(refusal(call(SYS_ioctl, 0, 0x1234)), "ioctl 0x1234: -1 ENOTTY");
  EXPECT_EQ(refusal(call(SYS_fcntl, 0, 77)), "fcntl command 0x4d: -1 EINVAL");
  EXPECT_EQ(refusal(call(SYS_futex, 0, FUTEX_LOCK_PI_PRIVATE)), "futex operation FUTEX_LOCK_PI: -1 ENOSYS");
  EXPECT_EQ(refusal(call(SYS_madvise, 0, 0, MADV_FREE)), "allowed");
  EXPECT_EQ(refusal(call(SYS_madvise, 0, 0, 999)), "madvise advice 0x3e7: -1 EINVAL");
  // Every kernel fails these.
  EXPECT_EQ(refusal(call(-1)), "allowed");
  EXPECT_EQ(refusal(call(SYS_tuxcall)), "allowed");
  EXPECT_EQ(refusal(call(SYS_getsockopt, 0, SOL_TCP, TCP_INFO)), "allowed");
  EXPECT_EQ(refusal(call(SYS_getsockopt, 0, SOL_TCP, TCP_ZEROCOPY_RECEIVE)),
            "getsockopt option TCP_ZEROCOPY_RECEIVE: -1 ENOPROTOOPT");
  EXPECT_EQ(refusal(call(SYS_getsockopt, 0, IPPROTO_SCTP, 1)),
            "getsockopt option 1 of level 132: -1 ENOPROTOOPT");
  EXPECT_EQ(refusal(call(SYS_setsockopt, 0, IPPROTO_SCTP, 1)), "allowed");
}

// musl passes a request as an int, so its high bit spreads.
TEST(CallPolicy, ReadsOnlyTheBitsThatTheKernelDoes) {
  EXPECT_EQ(refusal(call(SYS_ioctl, 0, static_cast<int>(TIOCGPTN))), "allowed");
}

TEST(CallPolicy, KnowsWhatCanWait) {
  EXPECT_EQ(blocking(call(SYS_read)), Blocking::OnDescriptor);
  EXPECT_EQ(blocking(call(SYS_mmap)), Blocking::Never);
  EXPECT_EQ(blocking(call(SYS_sched_yield)), Blocking::Maybe);
  EXPECT_EQ(blocking(call(SYS_futex, 0, FUTEX_WAIT_BITSET_PRIVATE | FUTEX_CLOCK_REALTIME)), Blocking::Maybe);
  EXPECT_EQ(blocking(call(SYS_futex, 0, FUTEX_WAKE_PRIVATE)), Blocking::Never);
  EXPECT_EQ(blocking(call(SYS_fcntl, 0, F_SETLKW)), Blocking::Maybe);
  EXPECT_EQ(blocking(call(SYS_fcntl, 0, F_SETLK)), Blocking::Never);
  EXPECT_EQ(blocking(call(SYS_wait4, -1, 0, 0)), Blocking::Maybe);
  EXPECT_EQ(blocking(call(SYS_wait4, -1, 0, WNOHANG)), Blocking::Never);
}

TEST(CallText, ReadsLikeStrace) {
  EXPECT_EQ(text(call(SYS_openat, AT_FDCWD, 0x1000, O_CLOEXEC, 0644), {"/etc/passwd"}),
            R"(openat(AT_FDCWD, "/etc/passwd", 0x80000, 0644))");
  EXPECT_EQ(text(call(SYS_rename, 0x1000, 0x2000), {"a\"\n\x1b"}), R"(rename("a\"\x0a\x1b", 0x2000))");
  EXPECT_EQ(text(call(SYS_ioctl, 1, TIOCGWINSZ, 0x10)), "ioctl(1, TIOCGWINSZ, 0x10)");
  EXPECT_EQ(text(call(SYS_futex, 0x10, FUTEX_WAKE_PRIVATE, 1)), "futex(0x10, FUTEX_WAKE_PRIVATE, 1)");
  EXPECT_EQ(text(call(SYS_kill, -5, SIGTERM)), "kill(-5, SIGTERM)");
  EXPECT_EQ(text(call(SYS_getpid, 7)), "getpid()");
  EXPECT_EQ(text(call(999, 1)), "syscall_999(0x1, 0, 0, 0, 0, 0)");
  EXPECT_EQ(abi::describe_result(SYS_openat, 3), "3");
  EXPECT_EQ(abi::describe_result(SYS_mmap, 0x7f0000001000), "0x7f0000001000");
  EXPECT_EQ(abi::describe_result(SYS_mmap, -ENOENT), "-1 ENOENT");
}

}  // namespace
}  // namespace skidless::test
