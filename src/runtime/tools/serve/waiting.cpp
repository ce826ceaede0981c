#include "runtime/tools/serve/waiting.h"

#include "base/clock.h"
#include "base/non_copyable.h"
#include "common/abi/signal.h"
#include "runtime/engine/guest_memory.h"
#include "runtime/tools/serve/tasks.h"

namespace skidless::serve {
namespace {

using guest::Syscall;

constexpr uint64_t kMicrosecond = 1000;
constexpr uint64_t kMillisecond = 1000 * kMicrosecond;
constexpr uint64_t kSecond = 1000 * kMillisecond;
constexpr uint64_t kBetweenLooksForTheDead = 100 * kMillisecond;

// Of the timeout, or of its fraction of a second.
uint64_t unit_of(abi::Type type) {
  if (type == abi::Type::Milliseconds) return kMillisecond;
  return type == abi::Type::Timeval ? kMicrosecond : 1;
}

// A signal that the call's mask blocks must not get in between two waits. Once the thread holds a signal,
// these calls do nothing, and its delivery sets the mask.
class MaskBetweenWaits : NonCopyable {
 public:
  MaskBetweenWaits(const Caller& caller, const Syscall& call) : caller_(caller) {
    const GuestAddr address = guest::mask_argument(call).address;
    const auto mask = address.raw != 0 ? engine::read_guest<abi::SigSet>(address) : std::nullopt;
    if (!mask) return;
    const abi::SigSet blocked = mask->without(abi::kAccessFaults);
    is_set_ = caller.forward({SYS_rt_sigprocmask,
                              {SIG_BLOCK, sys::word(&blocked), sys::word(&before_), sizeof before_}}) == 0;
  }
  ~MaskBetweenWaits() {
    if (is_set_) caller_.forward({SYS_rt_sigprocmask, {SIG_SETMASK, sys::word(&before_), 0, sizeof before_}});
  }

 private:
  const Caller& caller_;
  abi::SigSet before_;
  bool is_set_ = false;
};

}  // namespace

std::optional<Timeout> Timeout::of(const Syscall& call) {
  const guest::TimeoutArgument form = guest::timeout_argument(call.number).value();
  Timeout timeout(form, call.args[form.index]);
  const uint64_t unit = unit_of(form.type);
  if (form.type == abi::Type::Milliseconds) {
    if (const auto given = static_cast<int>(timeout.argument_); given >= 0)
      timeout.end_ = monotonic_time() + given * unit;
  } else if (timeout.argument_ != 0) {
    const auto given = engine::read_guest<std::array<int64_t, 2>>({timeout.argument_});
    if (!given) return std::nullopt;
    const auto [seconds, fraction] = *given;
    // Only select lets the fraction reach a second.
    const int64_t max = form.type == abi::Type::Timeval ? int64_t{INT32_MAX} * 1000 : kSecond - 1;
    if (seconds < 0 || fraction < 0 || fraction > max) return std::nullopt;
    timeout.end_ = monotonic_time() + std::min<uint64_t>(seconds, UINT32_MAX) * kSecond + fraction * unit;
  }
  return timeout;
}

uint64_t Timeout::left() const { return end_ - std::min(end_, monotonic_time()); }

void Timeout::shorten(Syscall& call, uint64_t nanoseconds) {
  const uint64_t unit = unit_of(form_.type);
  const uint64_t units = (nanoseconds + unit - 1) / unit;
  shortened_ = {0, static_cast<int64_t>(units)};
  call.args[form_.index] = form_.type == abi::Type::Milliseconds ? units : sys::word(&shortened_);
}

void Timeout::tell_what_is_left() const {
  if (argument_ == 0 || !form_.gets_remainder) return;
  const uint64_t rest = left();
  // The kernel too lets the timeout be read-only.
  std::ignore =
      engine::write_guest({argument_}, std::array{rest / kSecond, rest % kSecond / unit_of(form_.type)});
}

long wait_for_events(const Caller& caller, Syscall call, Timeout timeout, const WaitOnce& wait_once) {
  const MaskBetweenWaits mask(caller, call);
  uint64_t next_look = monotonic_time() + kBetweenLooksForTheDead;
  for (bool is_first = true;; is_first = false) {
    if (std::exchange(caller.context.suspects_a_death, false) || monotonic_time() >= next_look) {
      LockedCaller locked(caller);
      remove_dead_tasks(locked);
      next_look = monotonic_time() + kBetweenLooksForTheDead;
    }
    timeout.shorten(call, std::min(timeout.left(), kBetweenLooksForTheDead));
    const long result = wait_once(call);
    if (result == guest::kNotStarted && is_first) return result;
    if (result == 0 && timeout.left() != 0) continue;
    timeout.tell_what_is_left();
    return result == guest::kNotStarted ? -EINTR : result;
  }
}

}  // namespace skidless::serve
