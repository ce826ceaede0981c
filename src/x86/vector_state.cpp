#include "x86/vector_state.h"

#include <algorithm>
#include <atomic>
#include <cstring>

namespace skidless::x86 {
namespace {

constexpr size_t kControlWord = 0;
constexpr size_t kMxcsr = 24;
constexpr size_t kMxcsrMask = 28;
constexpr size_t kInUse = VectorState::kLegacySize;
constexpr uint64_t kX87AndSse = 3;
constexpr uint64_t kPkru = 1 << 9;
// Linux starts a handler with access to the default protection key alone.
constexpr uint32_t kHandlerPkru = 0x5555'5554;

template <typename T>
T get(const VectorState::Image& image, size_t offset) {
  T value;
  std::memcpy(&value, &image[offset], sizeof value);
  return value;
}

template <typename T>
void put(VectorState::Image& image, size_t offset, T value) {
  std::memcpy(&image[offset], &value, sizeof value);
}

uint32_t read_pkru() {
  uint32_t value = 0;
  asm volatile("rdpkru" : "=a"(value) : "c"(0) : "edx");
  return value;
}

void write_pkru(uint32_t value) { asm volatile("wrpkru" : : "a"(value), "c"(0), "d"(0) : "memory"); }

struct Component {
  int number;
  size_t size;
};
// AVX, and the three of AVX-512.
constexpr std::array<Component, 4> kPackedComponents{{{2, 256}, {5, 64}, {6, 512}, {7, 1024}}};
constexpr uint64_t kPackedFeatures = 0xe7;

// Intel and AMD differ. In a virtual machine, asking takes microseconds.
size_t offset_of(const Component& component) {
  static std::array<std::atomic<uint32_t>, 8> known;
  std::atomic<uint32_t>& offset = known[component.number];
  if (offset == 0) offset = host_cpuid(0xd, component.number).ebx;
  return offset;
}

uint32_t valid_mxcsr_bits() {
  alignas(VectorState::kAlignment) VectorState::Image image;
  asm volatile("fxsave64 %0" : "=m"(image));
  return get<uint32_t>(image, kMxcsrMask);
}

}  // namespace

uint64_t VectorState::frame_features() const {
  return host_.xsave_mask | (host_.pkru_offset != 0 ? kPkru : 0);
}

void VectorState::reset() {
  generation_++;
  area_ = {};
  put<uint16_t>(area_, kControlWord, 0x37f);
  put<uint32_t>(area_, kMxcsr, 0x1f80);
}

VectorState::Image VectorState::enter_handler() {
  Image image = area_;
  // As the kernel does, so that a handler's changes to the legacy area take effect.
  uint64_t in_use = get<uint64_t>(image, kInUse) | kX87AndSse;
  if (host_.pkru_offset != 0) {
    in_use |= kPkru;
    put(image, host_.pkru_offset, read_pkru());
    write_pkru(kHandlerPkru);
  }
  put(image, kInUse, in_use);
  reset();
  return image;
}

bool VectorState::leave_handler(const Image& image, uint64_t features) {
  const auto in_use = get<uint64_t>(image, kInUse);
  const auto reserved = std::span(image).subspan(kInUse + sizeof in_use, kHeaderSize - sizeof in_use);
  if ((get<uint32_t>(image, kMxcsr) & ~valid_mxcsr_bits()) != 0 ||
      std::ranges::any_of(reserved, [](std::byte byte) { return byte != std::byte{}; })) {
    return false;
  }
  generation_++;
  area_ = image;
  put(area_, kInUse, in_use & features & host_.xsave_mask);
  if ((features & frame_features() & kPkru) != 0) {
    write_pkru((in_use & kPkru) != 0 ? get<uint32_t>(image, host_.pkru_offset) : 0);
  }
  return true;
}

std::span<const std::byte> VectorState::pack(Image& buffer) const {
  const uint64_t in_use = get<uint64_t>(area_, kInUse) & kPackedFeatures;
  std::copy_n(area_.begin(), kLegacySize, buffer.begin());
  put(buffer, kInUse, in_use);
  size_t size = kInUse + sizeof in_use;
  for (const Component& component : kPackedComponents) {
    if ((in_use >> component.number & 1) == 0) continue;
    std::copy_n(&area_[offset_of(component)], component.size, &buffer[size]);
    size += component.size;
  }
  return std::span(buffer).first(size);
}

bool VectorState::unpack(std::span<const std::byte> packed) {
  Image image{};
  const auto take = [&](size_t size, size_t offset) {
    if (packed.size() < size) return false;
    std::copy_n(packed.begin(), size, &image[offset]);
    packed = packed.subspan(size);
    return true;
  };
  if (!take(kInUse + sizeof(uint64_t), 0)) return false;
  const auto in_use = get<uint64_t>(image, kInUse);
  if ((in_use & ~(host_.xsave_mask & kPackedFeatures)) != 0) return false;
  for (const Component& component : kPackedComponents) {
    if ((in_use >> component.number & 1) != 0 && !take(component.size, offset_of(component))) return false;
  }
  return packed.empty() && leave_handler(image, kPackedFeatures);
}

}  // namespace skidless::x86
