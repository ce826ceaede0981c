#include "runtime/tools/serve/pmu_identity.h"

#include <cpuid.h>
#include <fmt/core.h>
#include <unistd.h>

#include "base/sys.h"
#include "base/text.h"
#include "common/cpuid/cpuid.h"
#include "common/perf/system_files.h"
#include "runtime/guest/overlay/layer.h"
#include "runtime/tools/serve/shared_memory.h"

namespace skidless::serve {
namespace {

class PmuFiles final : public guest::OverlayLayer {
 public:
  virtual ~PmuFiles() = default;

  guest::VirtualFile look_up(guest::Thread& thread, const guest::SystemPath& path) override {
    // rr asks for this level only for its event of context switches, which we serve. perf would take it as
    // leave to profile the kernel.
    if (path.name == "/proc/sys/kernel/perf_event_paranoid" && is_rr(thread))
      return guest::overlay::Text{[](int /*fd*/) { return "1\n"; }};
    const auto relative = perf::virtual_file_for(path.name);
    if (!relative || shared_root().settings.directory[0] == '\0') return {};
    std::string virtual_file = fmt::format("{}/{}", shared_root().settings.directory.data(), *relative);
    // Only those sysctls have one that would mislead.
    if (relative->starts_with(perf::kSysctlDirectory) &&
        sys::call(SYS_access, virtual_file.c_str(), F_OK) < 0)
      return {};
    return guest::overlay::Moved{std::move(virtual_file)};
  }
};

void store(const x86::CpuidResult& result, x86::Registers& registers) {
  registers[x86::Reg::Rax] = result.eax;
  registers[x86::Reg::Rbx] = result.ebx;
  registers[x86::Reg::Rcx] = result.ecx;
  registers[x86::Reg::Rdx] = result.edx;
}

// Version 3, with 8 counters of 48 bits, 3 fixed ones, and the first 7 architectural events. Without this
// leaf, libpfm does not know LLC_REFERENCES, and PAPI lacks the presets that need it.
constexpr uint32_t kArchitecturalPmuLeaf = 0xa;
constexpr x86::CpuidResult kArchitecturalPmu{0x07'30'08'03, 0, 0, 48 << 5 | 3};

}  // namespace

bool is_rr(const guest::Thread& thread) { return text_of(thread.cpu.slot().name) == "rr"; }

void show_pmu_files(guest::Machine& machine) { machine.overlay_layers.push_back(new PmuFiles); }

const perf::CpuModel& model_shown_to(const Task& task) {
  return task.is_under_rr ? shared_root().settings.shown_to_rr : shared_root().settings.shown;
}

bool show_cpu_model(const perf::CpuModel& shown, x86::Registers& registers) {
  using x86::Reg;
  const auto leaf = static_cast<uint32_t>(registers[Reg::Rax]);
  if (leaf == kArchitecturalPmuLeaf && shown.vendor != perf::Vendor::Amd) {
    store(kArchitecturalPmu, registers);
    return true;
  }
  if (shown == shared_root().settings.host || leaf > 1) return false;
  x86::CpuidResult result = x86::guest_cpuid(leaf, 0);
  if (leaf == 1) {
    result.eax = shown.signature;
  } else if (shown.vendor == perf::Vendor::Amd) {
    result = {result.eax, signature_AMD_ebx, signature_AMD_ecx, signature_AMD_edx};
  } else {
    result = {result.eax, signature_INTEL_ebx, signature_INTEL_ecx, signature_INTEL_edx};
  }
  store(result, registers);
  return true;
}

}  // namespace skidless::serve
