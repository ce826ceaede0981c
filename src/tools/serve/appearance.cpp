#include "tools/serve/appearance.h"

#include <cpuid.h>
#include <fmt/core.h>
#include <unistd.h>

#include <climits>

#include "base/sys.h"
#include "perf/system_files.h"
#include "tools/serve/shared_memory.h"
#include "x86/cpuid.h"
#include "x86/guest_memory.h"

namespace skidless::serve {

std::optional<std::string> stand_in_path(GuestAddr path) {
  std::array<char, 5> start{};
  const std::string_view head(start.data(), x86::read_guest_prefix(path, start.data(), start.size()));
  if (!head.starts_with("/sys") && !head.starts_with("/proc") && !head.starts_with("//")) return std::nullopt;
  const auto relative = perf::stand_in_for(x86::read_guest_string(path, PATH_MAX).value_or(""));
  if (!relative || shared_root().settings.folder[0] == '\0') return std::nullopt;
  std::string stand_in = fmt::format("{}/{}", shared_root().settings.folder.data(), *relative);
  // Only those sysctls have one that would mislead.
  if (relative->starts_with(perf::kSysctlFolder) && sys::call(SYS_access, stand_in.c_str(), F_OK) < 0)
    return std::nullopt;
  return stand_in;
}

bool show_cpu_model(x86::Registers& registers) {
  using x86::Reg;
  const perf::ServiceSettings& settings = shared_root().settings;
  const auto leaf = static_cast<uint32_t>(registers[Reg::Rax]);
  if (settings.shown == settings.host || leaf > 1) return false;
  x86::CpuidResult result = x86::guest_cpuid(leaf, 0);
  if (leaf == 1) {
    result.eax = settings.shown.signature;
  } else if (settings.shown.vendor == perf::Vendor::Amd) {
    result = {result.eax, signature_AMD_ebx, signature_AMD_ecx, signature_AMD_edx};
  } else {
    result = {result.eax, signature_INTEL_ebx, signature_INTEL_ecx, signature_INTEL_edx};
  }
  registers[Reg::Rax] = result.eax;
  registers[Reg::Rbx] = result.ebx;
  registers[Reg::Rcx] = result.ecx;
  registers[Reg::Rdx] = result.edx;
  return true;
}

}  // namespace skidless::serve
