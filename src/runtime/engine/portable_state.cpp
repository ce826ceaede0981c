// The portable CPU's saved vector registers. Real CPUs differ in which components they have, in when
// they call one unused, and in what they keep of the last x87 instruction.
#include <algorithm>

#include "common/cpuid/cpuid.h"
#include "runtime/engine/data_address.h"
#include "runtime/engine/emulation.h"
#include "runtime/engine/guest_memory.h"
#include "runtime/x86/xsave_fields.h"

namespace skidless::engine {
namespace {

constexpr uint64_t kX87 = 1;
constexpr uint64_t kSse = 2;
constexpr uint64_t kAvx = 4;

struct Part {
  size_t start;
  size_t end;
  uint64_t components;  // any of these brings it along
};

constexpr Part kX87Control{0, 24, kX87};
constexpr Part kMxcsr{24, 32, kSse | kAvx};
constexpr Part kX87Stack{32, 160, kX87};
constexpr Part kXmm{160, 416, kSse};
constexpr Part kUpperYmm{576, kPortableStateSize, kAvx};
constexpr size_t kInUse = VectorState::kLegacySize;
constexpr uint32_t kMxcsrMask = 0xffff;
constexpr size_t kLegacyAlignment = 16;

void clear(std::span<std::byte> image, size_t start, size_t end) {
  std::fill(image.begin() + start, image.begin() + end, std::byte{});
}

}  // namespace

void make_portable(std::span<std::byte> image) {
  const auto in_use = std::to_integer<uint64_t>(image[kInUse]);
  for (const Part& part : {kX87Control, kX87Stack, kXmm, kUpperYmm}) {
    if ((in_use & part.components) == 0) clear(image, part.start, part.end);
  }
  if ((in_use & kX87) == 0) put<uint16_t>(image, 0, 0x37f);
  // The last x87 instruction's opcode, address and operand, and the padding behind each register.
  clear(image, 5, kX87Control.end);
  for (size_t reg = kX87Stack.start; reg < kX87Stack.end; reg += 16) clear(image, reg + 10, reg + 16);
  put(image, kMxcsr.start + 4, kMxcsrMask);
  clear(image, kXmm.end, kUpperYmm.start);
  put(image, kInUse, kPortableComponents);
}

Performed save_portable_state(const Trap& trap, Cpu& cpu) {
  const bool has_header = trap.kind == TrapKind::Xsave;
  const GuestAddr area = data_addresses(cpu.registers).stored;
  if (area.raw % (has_header ? VectorState::kAlignment : kLegacyAlignment) != 0)
    return kGeneralProtectionFault;
  VectorState::Image image = cpu.vectors.area();
  make_portable(image);

  const uint64_t wanted = has_header ? cpu.registers[Reg::Rax] & kPortableComponents : kX87 | kSse;
  for (const Part& part : {kX87Control, kMxcsr, kX87Stack, kXmm, kUpperYmm}) {
    if ((wanted & part.components) != 0 &&
        !write_guest(area + part.start, &image[part.start], part.end - part.start))
      return cpu.access_fault();
  }
  if (!has_header) return {};
  const auto in_use = read_guest<uint64_t>(area + kInUse);
  if (in_use && write_guest(area + kInUse, *in_use | wanted)) return {};
  return cpu.access_fault();
}

Performed restore_portable_state(Cpu& cpu) {
  const GuestAddr area = data_addresses(cpu.registers).loaded;
  if (area.raw % VectorState::kAlignment != 0) return kGeneralProtectionFault;
  // The second word would name the compacted form, which this CPU lacks.
  const auto header = read_guest<std::array<uint64_t, 3>>(area + kInUse);
  if (!header) return cpu.access_fault();
  const auto [saved, compacted, reserved] = *header;
  if ((saved & ~kPortableComponents) != 0 || compacted != 0 || reserved != 0) return kGeneralProtectionFault;

  VectorState::Image image = cpu.vectors.area();
  const uint64_t wanted = cpu.registers[Reg::Rax] & kPortableComponents;
  for (const Part& part : {kX87Control, kMxcsr, kX87Stack, kXmm, kUpperYmm}) {
    // MXCSR is loaded even if its components are reset.
    const uint64_t loaded = part.start == kMxcsr.start ? wanted : wanted & saved;
    if ((loaded & part.components) != 0 &&
        !read_guest(area + part.start, &image[part.start], part.end - part.start))
      return cpu.access_fault();
  }
  if ((get<uint32_t>(image, kMxcsr.start) & ~kMxcsrMask) != 0) return kGeneralProtectionFault;
  put(image, kInUse, (get<uint64_t>(image, kInUse) & ~wanted) | (wanted & saved));
  cpu.vectors.area() = image;
  return {};
}

}  // namespace skidless::engine
