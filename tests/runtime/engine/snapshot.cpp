#include "snapshot.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <vector>

#include "common/cpuid/cpuid.h"
#include "runtime/x86/vector_state.h"

namespace skidless::engine::test {
namespace {

using counts::Event;

constexpr std::array kRegisterNames{"rax", "rcx", "rdx", "rbx", "rsp", "rbp", "rsi", "rdi",
                                    "r8",  "r9",  "r10", "r11", "r12", "r13", "r14", "r15"};

struct Component {
  unsigned number;
  size_t offset;
  size_t size;
};

std::vector<Component> vector_components() {
  constexpr uint32_t kXsaveLeaf = 0xd;
  std::vector<Component> components{{.number = 1, .offset = 160, .size = 256}};
  for (const unsigned number : {2, 5, 6, 7}) {
    const CpuidResult place = host_cpuid(kXsaveLeaf, number);
    components.push_back({number, place.ebx, place.eax});
  }
  return components;
}

}  // namespace

counts::EventSet oracle_events() {
  counts::EventSet events;
  for (const counts::EventInfo& info : counts::all_events()) {
    if (info.event < Event::Syscalls) events.add(info.event);
  }
  return events;
}

std::string differences(const Snapshot& native, const Snapshot& translated, counts::EventSet events) {
  std::string text;
  const auto compare = [&](std::string_view name, auto expected, auto actual) {
    if (expected != actual) text += fmt::format("  {}: native {:#x}, ours {:#x}\n", name, expected, actual);
  };
  compare("pc", native.registers.pc.raw, translated.registers.pc.raw);
  for (size_t i = 0; i < kRegisterNames.size(); i++) {
    compare(kRegisterNames[i], native.registers.general[i], translated.registers.general[i]);
  }
  compare("flags", native.registers.flags, translated.registers.flags);
  compare("fs", native.registers.fs_base, translated.registers.fs_base);
  compare("gs", native.registers.gs_base, translated.registers.gs_base);
  compare("vector registers", native.vector_digest, translated.vector_digest);
  compare("memory", native.memory_digest, translated.memory_digest);

  const Fault expected = native.fault.value_or(Fault{});
  const Fault actual = translated.fault.value_or(Fault{});
  compare("signal", expected.signal, actual.signal);
  compare("signal code", expected.code, actual.code);
  compare("fault address", expected.address.raw, actual.address.raw);

  events.add(Event::Instructions);
  events.bits &= oracle_events().bits;
  for (const counts::EventInfo& info : counts::all_events()) {
    if (events.has(info.event)) compare(info.name, native.counts[info.event], translated.counts[info.event]);
  }
  if (text.empty()) return text;
  return fmt::format("after {} instructions, at {:#x}:\n{}", native.retired(), native.registers.pc.raw, text);
}

std::string differences(const counts::SimulatedCounts& reference, const counts::SimulatedCounts& ours) {
  std::string text;
  for (const counts::EventInfo& info :
       counts::all_events().subspan(counts::kBasicEventCount, ours.values.size())) {
    if (reference[info.event] != ours[info.event])
      text +=
          fmt::format("  {}: reference {}, ours {}\n", info.name, reference[info.event], ours[info.event]);
  }
  return text;
}

size_t digest(std::span<const std::byte> bytes) {
  return std::hash<std::string_view>{}({reinterpret_cast<const char*>(bytes.data()), bytes.size()});
}

size_t vector_digest(std::span<const std::byte> area) {
  constexpr size_t kMxcsr = 24;
  static const std::vector<Component> components = vector_components();
  uint64_t in_use = 0;
  std::memcpy(&in_use, &area[VectorState::kLegacySize], sizeof in_use);
  // A component that is not in use stands for zeros, whatever its bytes are.
  VectorState::Image plain{};
  std::ranges::copy(area.subspan(kMxcsr, 4), &plain[kMxcsr]);
  for (const auto& [number, offset, size] : components) {
    if ((in_use >> number & 1) != 0) std::ranges::copy(area.subspan(offset, size), &plain[offset]);
  }
  return digest(plain);
}

}  // namespace skidless::engine::test
