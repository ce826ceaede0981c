#include "runtime/guest/overlay/cpu_info.h"

#include <fmt/core.h>

#include <map>

#include "base/text.h"
#include "runtime/guest/machine.h"
#include "runtime/guest/outside_results.h"

namespace skidless::guest {
namespace {

using x86::CpuidResult;
using x86::Reg;
using Fields = std::map<std::string_view, std::string>;

// Takes the path of the guest's own instruction, so whichever tool answers that answers this.
CpuidResult shown_cpuid(Thread& thread, uint32_t leaf, uint32_t subleaf) {
  x86::Registers& registers = thread.cpu.registers;
  const x86::Registers saved = registers;
  registers[Reg::Rax] = leaf;
  registers[Reg::Rcx] = subleaf;
  std::ignore = supply_outside_result(thread, {x86::TrapKind::Cpuid});
  const auto word = [&](Reg reg) { return static_cast<uint32_t>(registers[reg]); };
  const CpuidResult result{word(Reg::Rax), word(Reg::Rbx), word(Reg::Rcx), word(Reg::Rdx)};
  registers = saved;
  return result;
}

std::string text_in(std::initializer_list<uint32_t> words) {
  return {reinterpret_cast<const char*>(std::data(words)), words.size() * sizeof(uint32_t)};
}

Fields identity_of(const CpuidFunction& cpuid) {
  const CpuidResult vendor = cpuid(0, 0);
  const uint32_t signature = cpuid(1, 0).eax;
  const uint32_t family = signature >> 8 & 0xf;
  std::string brand;
  for (uint32_t leaf = x86::kExtendedLeaves + 2; leaf <= x86::kExtendedLeaves + 4; leaf++) {
    const CpuidResult part = cpuid(leaf, 0);
    brand += text_in({part.eax, part.ebx, part.ecx, part.edx});
  }
  const uint32_t sizes = cpuid(x86::kExtendedLeaves + 8, 0).eax;
  return {
      {"vendor_id", text_in({vendor.ebx, vendor.edx, vendor.ecx})},
      {"cpu family", fmt::format("{}", family + (family == 0xf ? signature >> 20 & 0xff : 0))},
      {"model", fmt::format("{}", (signature >> 4 & 0xf) | (family >= 6 ? signature >> 12 & 0xf0 : 0))},
      {"model name", std::string(trimmed(brand.c_str()))},
      {"stepping", fmt::format("{}", signature & 0xf)},
      {"cpuid level", fmt::format("{}", vendor.eax)},
      {"address sizes", fmt::format("{} bits physical, {} bits virtual", sizes & 0xff, sizes >> 8 & 0xff)}};
}

std::string flags_without(std::string_view flags, const std::vector<std::string_view>& hidden) {
  std::string kept;
  while (!flags.empty()) {
    const std::string_view name = take_until(flags, ' ');
    if (std::ranges::find(hidden, name) == hidden.end()) kept.append(kept.empty() ? "" : " ").append(name);
  }
  return kept;
}

}  // namespace

std::string cpu_info_as_shown(Thread& thread, std::string_view text) {
  const auto cpuid = [&](uint32_t leaf, uint32_t subleaf) { return shown_cpuid(thread, leaf, subleaf); };
  const std::vector<std::string_view> shown = cpu_flags(cpuid);
  Fields fields = identity_of(cpuid);
  std::vector<std::string_view> hidden;
  if (thread.machine.shm.settings().portable_cpu) {
    for (const std::string_view name : shown)
      fields["flags"].append(fields["flags"].empty() ? "" : " ").append(name);
    fields.insert({{"cache size", "8192 KB"}, {"vmx flags", ""}, {"bugs", ""}});
  } else {
    // The kernel knows better than cpuid wherever we show the host as it is.
    const Fields host = identity_of(x86::host_cpuid);
    std::erase_if(fields, [&](const auto& field) { return host.at(field.first) == field.second; });
    hidden = cpu_flags(x86::host_cpuid);
    std::erase_if(hidden,
                  [&](std::string_view name) { return std::ranges::find(shown, name) != shown.end(); });
  }

  std::string result;
  while (!text.empty()) {
    const std::string_view line = take_until(text, '\n');
    std::string_view value = line;
    const std::string_view label = take_until(value, ':');
    if (const auto field = fields.find(trimmed(label)); field != fields.end()) {
      result += fmt::format("{}: {}\n", label, field->second);
    } else if (trimmed(label) == "flags") {
      result += fmt::format("{}: {}\n", label, flags_without(trimmed(value), hidden));
    } else {
      result.append(line) += '\n';
    }
  }
  return result;
}

}  // namespace skidless::guest
