#include "x86/portable_state.h"

#include <algorithm>
#include <csignal>
#include <cstring>

#include "base/sys.h"
#include "x86/data_address.h"
#include "x86/guest_memory.h"
#include "x86/portable_cpu.h"

namespace skidless::x86 {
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

void clear(VectorState::Image& image, size_t start, size_t end) {
  std::fill(image.begin() + start, image.begin() + end, std::byte{});
}

template <typename T>
void put(VectorState::Image& image, size_t offset, T value) {
  std::memcpy(&image[offset], &value, sizeof value);
}

bool is_aligned(const Trap& trap, GuestAddr area) {
  return area.raw % (trap.kind == TrapKind::Xsave ? VectorState::kAlignment : 16) == 0;
}

}  // namespace

void make_portable(VectorState::Image& image) {
  const auto in_use = std::to_integer<uint64_t>(image[kInUse]);
  for (const Part& part : {kX87Control, kX87Stack, kXmm, kUpperYmm}) {
    if ((in_use & part.components) == 0) clear(image, part.start, part.end);
  }
  if ((in_use & kX87) == 0) put<uint16_t>(image, 0, 0x37f);
  // The last x87 instruction's opcode, address and operand, and the padding behind each register.
  clear(image, 5, kX87Control.end);
  for (size_t reg = kX87Stack.start; reg < kX87Stack.end; reg += 16) clear(image, reg + 10, reg + 16);
  put<uint32_t>(image, kMxcsr.start + 4, 0xffff);
  clear(image, kXmm.end, kUpperYmm.start);
  put(image, kInUse, kPortableComponents);
  clear(image, kPortableStateSize, image.size());
}

bool save_portable_state(const Trap& trap, const Registers& registers, const VectorState& vectors) {
  const GuestAddr area = data_addresses(registers).stored;
  if (!is_aligned(trap, area)) return false;
  VectorState::Image image{};
  std::ranges::copy(vectors.bytes(), image.begin());
  make_portable(image);

  const bool has_header = trap.kind == TrapKind::Xsave;
  const uint64_t wanted = has_header ? registers[Reg::Rax] & kPortableComponents : kX87 | kSse;
  for (const Part& part : {kX87Control, kMxcsr, kX87Stack, kXmm, kUpperYmm}) {
    if ((wanted & part.components) != 0 &&
        !write_guest(area + part.start, &image[part.start], part.end - part.start))
      return false;
  }
  if (!has_header) return true;
  const auto in_use = read_guest<uint64_t>(area + kInUse);
  return in_use && write_guest(area + kInUse, *in_use | wanted);
}

Fault fault_of_saving(const Trap& trap, const Registers& registers) {
  GuestAddr address = data_addresses(registers).stored;
  if (!is_aligned(trap, address))
    return {.signal = SIGSEGV, .code = SI_KERNEL, .vector = exception::kGeneralProtection};
  // The area lies on two pages at most.
  if (const auto first = read_guest<std::byte>(address); first && write_guest(address, *first))
    address = (address + 1).page_up();
  unsigned char resident = 0;
  const bool is_mapped = sys::call(SYS_mincore, address.page_down(), 1, &resident) == 0;
  constexpr uint64_t kUserWrite = 6;
  return {SIGSEGV, is_mapped ? SEGV_ACCERR : SEGV_MAPERR, address, exception::kPageFault, kUserWrite};
}

}  // namespace skidless::x86
