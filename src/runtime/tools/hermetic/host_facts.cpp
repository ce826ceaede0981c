#include "runtime/tools/hermetic/host_facts.h"

#include <sys/personality.h>

#include <algorithm>
#include <cstring>

#include "base/sys.h"
#include "runtime/tools/hermetic/run_state.h"

namespace skidless::hermetic {
namespace {

constexpr rlim_t kShownLimit = RunState::kMaxTasks;

}  // namespace

void HostFacts::start() {
  sys::call(SYS_uname, &names_);
  sys::call(SYS_getrlimit, RLIMIT_NPROC, limits_.data());
  sys::call(SYS_getrlimit, RLIMIT_SIGPENDING, &limits_[1]);
}

utsname HostFacts::shown_names() const {
  utsname shown{"Linux", "skidless", "6.1.0", "#1 SMP", "x86_64", "(none)"};
  utsname now{};
  sys::call(SYS_uname, &now);
  // A personality changes the machine.
  for (const auto name : {&utsname::nodename, &utsname::domainname, &utsname::machine}) {
    if (std::strcmp(now.*name, names_.*name) != 0) std::ranges::copy(now.*name, shown.*name);
  }
  if ((sys::call(SYS_personality, UINT32_MAX) & UNAME26) != 0) std::ranges::copy("2.6.61", shown.release);
  return shown;
}

rlimit HostFacts::shown_limit(int resource, rlimit real) const {
  const rlimit& first = first_limit(resource);
  const auto shown = [&](rlim_t value) {
    return value == first.rlim_cur || value == first.rlim_max ? kShownLimit : value;
  };
  return {shown(real.rlim_cur), shown(real.rlim_max)};
}

rlimit HostFacts::real_limit(int resource, rlimit shown) const {
  const auto real = [&](rlim_t value) {
    return value == kShownLimit ? first_limit(resource).rlim_max : value;
  };
  return shown.rlim_cur > shown.rlim_max
             ? shown
             : rlimit{std::min(real(shown.rlim_cur), real(shown.rlim_max)), real(shown.rlim_max)};
}

}  // namespace skidless::hermetic
