#include "common/trace/event_text.h"

#include <fmt/core.h>

#include <cstring>

#include "common/abi/syscall_text.h"

namespace skidless::trace {

std::string signal_name(uint32_t signal) {
  const char* name = sigabbrev_np(static_cast<int>(signal));
  return name != nullptr ? fmt::format("SIG{}", name) : fmt::format("SIG{}", signal);
}

std::string_view cause_name(Cause cause) {
  constexpr std::array kNames{"resume", "pause", "call", "vdso-call", "instruction", "fault", "signal"};
  return kNames[static_cast<size_t>(cause)];
}

std::string name_of(const Event& event) {
  constexpr std::array kPerformed{"other",  "int",   "cpuid", "rdtsc",  "rdtscp", "rdrand",
                                  "rdseed", "rdpid", "rdpmc", "xgetbv", "fxsave", "xsave"};
  switch (event.cause) {
    case Cause::Syscall:
    case Cause::VdsoCall: {
      const std::string_view name = abi::syscall_name(static_cast<int32_t>(event.detail));
      return name.empty() ? fmt::format("syscall_{}", event.detail) : std::string(name);
    }
    case Cause::Instruction: return kPerformed[event.detail < kPerformed.size() ? event.detail : 0];
    case Cause::Fault:
    case Cause::Signal: return signal_name(event.detail);
    default: return {};
  }
}

}  // namespace skidless::trace
