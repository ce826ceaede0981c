#include <fcntl.h>

#include "common/abi/syscalls.h"
#include "common/abi/table/row.h"
#include "runtime/guest/syscalls/dispatch.h"

namespace skidless::guest {
namespace {

static_assert(kRestart == DIRECT_RESTART && kNotStarted == DIRECT_NOT_STARTED);
static_assert(AT_SYMLINK_NOFOLLOW == DIRECT_NO_FOLLOW);

using Rules = std::array<uint8_t, DIRECT_NUMBERS>;

// None of them is a call of the vDSO's, which is not counted. Those with a path get the same answer
// without the overlay, as long as no tool has a layer in it.
constexpr std::array kPassedOn{
    SYS_read,      SYS_write,    SYS_pread64,  SYS_pwrite64,       SYS_readv,       SYS_writev,  SYS_close,
    SYS_fstat,     SYS_lseek,    SYS_fcntl,    SYS_ioctl,          SYS_futex,       SYS_poll,    SYS_select,
    SYS_sendto,    SYS_recvfrom, SYS_sendmsg,  SYS_recvmsg,        SYS_epoll_wait,  SYS_accept4, SYS_access,
    SYS_faccessat, SYS_lstat,    SYS_unlinkat, SYS_nanosleep,      SYS_sched_yield, SYS_getpid,  SYS_getppid,
    SYS_gettid,    SYS_getuid,   SYS_geteuid,  SYS_clock_nanosleep};

Rules make_rules() {
  Rules rules{};
  for (const int number : kPassedOn) {
    const uint8_t descriptors = abi::descriptor_arguments(number);
    if (descriptors <= 1) rules[number] = DIRECT_ALLOWED | (descriptors != 0 ? DIRECT_FD_FIRST : 0);
  }
  rules[SYS_newfstatat] = DIRECT_ALLOWED | DIRECT_FD_FIRST | DIRECT_FLAGS_R10;
  rules[SYS_statx] = DIRECT_ALLOWED | DIRECT_FD_FIRST | DIRECT_FLAGS_RDX;
  return rules;
}

// The first thread gets here before there is another.
Rules& current_rules() {
  static Rules rules = make_rules();
  return rules;
}

}  // namespace

void stop_direct_syscalls_that_write() {
  Rules& rules = current_rules();
  for (long number = 0; number < DIRECT_NUMBERS; number++) {
    if (rules[number] == 0) continue;
    const auto is_output = [](const abi::Arg& arg) { return arg.shape != abi::Shape::None; };
    if (abi::family_of(number) != nullptr || std::ranges::any_of(abi::call_row(number)->args, is_output))
      std::atomic_ref(rules[number]).store(0);
  }
}

engine::DirectPolicy direct_policy(const Thread& thread) {
  return {current_rules().data(), thread.own_fds->cells(), OwnFds::kCount, &thread.seccomp,
          &thread.signals.holding};
}

}  // namespace skidless::guest
