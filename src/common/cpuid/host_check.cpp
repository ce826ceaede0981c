#include "common/cpuid/host_check.h"

#include <asm/hwcap2.h>
#include <cpuid.h>
#include <fmt/core.h>
#include <sys/auxv.h>
#include <sys/utsname.h>

#include "base/number.h"
#include "base/sys.h"
#include "base/text.h"
#include "common/cpuid/cpuid.h"

namespace skidless::x86 {
namespace {

// gVisor gives every sandbox the same.
constexpr std::string_view kVersionOfGvisor = "#1 SMP Sun Jan 10 15:06:54 PST 2016";

bool is_before_5_9(std::string_view release) {
  const int major = parse_number<int>(take_until(release, '.')).value_or(0);
  return std::pair(major, parse_number<int>(take_until(release, '.')).value_or(0)) < std::pair(5, 9);
}

Error unfit(std::string cause, std::string remedy) {
  return {"skidless cannot run on this machine", std::move(cause), std::move(remedy)};
}

}  // namespace

HostFacts HostFacts::of_this_machine() {
  utsname names{};
  sys::call(SYS_uname, &names);
  const uint32_t features = host_cpuid(1).ecx;
  return {.cpu_has_fsgsbase = host_cpuid(0).eax >= 7 && (host_cpuid(7).ebx & bit_FSGSBASE) != 0,
          .kernel_allows_fsgsbase = (getauxval(AT_HWCAP2) & HWCAP2_FSGSBASE) != 0,
          .cpu_has_xsave = (features & bit_XSAVE) != 0,
          .kernel_allows_xsave = (features & bit_OSXSAVE) != 0,
          .release = names.release,
          .version = names.version};
}

Result<> check_host(const HostFacts& facts) {
  if (facts.kernel_allows_fsgsbase && facts.kernel_allows_xsave) return {};
  if (facts.version == kVersionOfGvisor) {
    return unfit("this is a gVisor sandbox, whose kernel does not offer programs the FSGSBASE instructions",
                 "use a container runtime with a Linux kernel, such as runc, or a virtual machine");
  }
  if (!facts.cpu_has_fsgsbase || !facts.cpu_has_xsave) {
    return unfit(fmt::format("the CPU has no {} instructions", facts.cpu_has_xsave ? "FSGSBASE" : "XSAVE"),
                 "use a CPU from 2013 or later, and show its features to the virtual machine");
  }
  if (!facts.kernel_allows_xsave) return unfit("the kernel has turned XSAVE off", "boot without noxsave");
  if (is_before_5_9(facts.release)) {
    return unfit(fmt::format("Linux {} does not let programs use the FSGSBASE instructions", facts.release),
                 "use Linux 5.9 or later");
  }
  return unfit("the kernel has turned the FSGSBASE instructions off", "boot without nofsgsbase");
}

}  // namespace skidless::x86
