#include "guest/calls/direct.h"

#include <algorithm>

#include "abi/syscalls.h"
#include "guest/calls/proc_files.h"
#include "guest/thread.h"

namespace skidless::guest {
namespace {

static_assert(kRestart == DIRECT_RESTART && kNotStarted == DIRECT_NOT_STARTED);

using Rules = std::array<uint8_t, DIRECT_NUMBERS>;

// None of them is a call of the vDSO's, which is not counted.
constexpr std::array kPassedOn{
    SYS_read,      SYS_write,    SYS_pread64,  SYS_pwrite64,       SYS_readv,       SYS_writev,  SYS_close,
    SYS_fstat,     SYS_lseek,    SYS_fcntl,    SYS_ioctl,          SYS_futex,       SYS_poll,    SYS_select,
    SYS_sendto,    SYS_recvfrom, SYS_sendmsg,  SYS_recvmsg,        SYS_epoll_wait,  SYS_accept4, SYS_access,
    SYS_faccessat, SYS_lstat,    SYS_unlinkat, SYS_nanosleep,      SYS_sched_yield, SYS_getpid,  SYS_getppid,
    SYS_gettid,    SYS_getuid,   SYS_geteuid,  SYS_clock_nanosleep};
constexpr std::array kWithPathFirst{SYS_open, SYS_stat, SYS_readlink};
constexpr std::array kWithPathSecond{SYS_openat, SYS_newfstatat, SYS_statx, SYS_readlinkat};

Rules make_rules() {
  Rules rules{};
  const auto allow = [&](std::span<const int> numbers, uint8_t path) {
    for (const int number : numbers) {
      const uint8_t descriptors = abi::descriptor_arguments(number);
      if (descriptors <= 1) rules[number] = DIRECT_ALLOWED | (descriptors != 0 ? DIRECT_FD_FIRST : 0) | path;
    }
  };
  allow(kPassedOn, 0);
  allow(kWithPathFirst, DIRECT_PATH_FIRST);
  allow(kWithPathSecond, DIRECT_PATH_SECOND);
  return rules;
}

constexpr auto kEndings = [] {
  std::array<uint32_t, kDisguisedNames.size() + 1> endings{};
  std::ranges::transform(kDisguisedNames, endings.begin(), [](std::string_view name) {
    uint32_t ending = 0;
    for (const char each : name.substr(name.size() - 3)) ending = ending << 8 | static_cast<uint8_t>(each);
    return ending;
  });
  return endings;
}();

}  // namespace

x86::DirectPolicy direct_policy(const Thread& thread) {
  // The first thread gets here before there is another.
  static const Rules kRules = make_rules();
  return {kRules.data(),   thread.own_fds->cells(), OwnFds::kCount,
          kEndings.data(), &thread.seccomp,         &thread.signals.holding};
}

}  // namespace skidless::guest
