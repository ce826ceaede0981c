#include "runtime/tools/record/deadline.h"

#include <linux/futex.h>

#include "runtime/tools/record/syscalls.h"

namespace skidless::record {
namespace {

constexpr long kNanosecondsPerSecond = 1'000'000'000;

bool is_before(timespec a, timespec b) {
  return std::tie(a.tv_sec, a.tv_nsec) < std::tie(b.tv_sec, b.tv_nsec);
}

timespec now_on(clockid_t clock) {
  timespec now{};
  clock_gettime(clock, &now);
  return now;
}

}  // namespace

bool is_valid(timespec time) {
  return time.tv_sec >= 0 && time.tv_nsec >= 0 && time.tv_nsec < kNanosecondsPerSecond;
}

bool Deadline::has_passed() const { return time && !is_before(now_on(clock), *time); }

Deadline Deadline::at_most(timespec span) const {
  const timespec now = now_on(clock);
  const long nanoseconds = now.tv_nsec + span.tv_nsec;
  const timespec then{
      now.tv_sec + std::min<time_t>(span.tv_sec, UINT32_MAX) + nanoseconds / kNanosecondsPerSecond,
      nanoseconds % kNanosecondsPerSecond};
  return {clock, time && is_before(*time, then) ? *time : then};
}

long wait_on_futex(Recording& recording, Context& context, uint64_t address, uint32_t value,
                   const Deadline& deadline) {
  const uint64_t command = FUTEX_WAIT_BITSET | (deadline.clock == CLOCK_REALTIME ? FUTEX_CLOCK_REALTIME : 0);
  guest::Syscall call{
      SYS_futex,
      {address, command, value, deadline.time ? sys::word(&*deadline.time) : 0, 0, FUTEX_BITSET_MATCH_ANY}};
  perform_described(recording, context, call, true);
  return call.result;
}

}  // namespace skidless::record
