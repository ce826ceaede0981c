#include "runtime/x86/vector_state.h"

#include <algorithm>
#include <atomic>

#include "runtime/x86/protection_keys.h"
#include "runtime/x86/xsave_fields.h"

namespace skidless::x86 {
namespace {

constexpr size_t kControlWord = 0;
constexpr size_t kMxcsrOffset = 24;
constexpr size_t kMxcsrMaskOffset = 28;
constexpr size_t kInUseOffset = VectorState::kLegacySize;
constexpr uint64_t kX87AndSse = 3;
constexpr uint64_t kPkru = 1 << 9;
// Linux starts a handler with access to the default protection key alone.
constexpr uint32_t kHandlerPkru = 0x5555'5554;

void save_live(VectorState::Frame& frame, uint64_t components) {
  asm volatile("xsave64 %0" : "+m"(frame.bytes) : "a"(components), "d"(0));
}

// Those that the header does not name are reset.
void load_live(const VectorState::Frame& frame, uint64_t components) {
  asm volatile("xrstor64 %0" : : "m"(frame.bytes), "a"(components), "d"(0) : "memory");
}

uint64_t tiles_in_use(const HostCpu& host) {
  uint32_t in_use = 0;
  if (host.tile_mask != 0) asm volatile("xgetbv" : "=a"(in_use) : "c"(1) : "edx");
  return in_use & host.tile_mask;
}

void release_tiles() { asm volatile("tilerelease"); }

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
  return get<uint32_t>(image, kMxcsrMaskOffset);
}

}  // namespace

void VectorState::reset() {
  generation_++;
  area_ = {};
  put<uint16_t>(area_, kControlWord, 0x37f);
  put<uint32_t>(area_, kMxcsrOffset, 0x1f80);
}

std::array<std::byte, 64> VectorState::vector(size_t number) const {
  constexpr size_t kXmmOffset = 160;
  const auto& [ymm, masks, zmm, high_zmm] = kPackedComponents;
  const auto in_use = [&](int component) {
    return (get<uint64_t>(area_, kInUseOffset) >> component & 1) != 0;
  };
  std::array<std::byte, 64> bytes{};
  const auto take = [&](const Component& component, size_t at) {
    const size_t size = component.size / 16;
    if (in_use(component.number))
      std::copy_n(&area_[offset_of(component) + number % 16 * size], size, &bytes[at]);
  };
  if (number >= 16) {
    take(high_zmm, 0);
    return bytes;
  }
  if (in_use(1)) std::copy_n(&area_[kXmmOffset + 16 * number], 16, bytes.begin());
  take(ymm, 16);
  take(zmm, 32);
  return bytes;
}

void VectorState::enter_handler(Frame& frame) {
  const uint64_t tiles = tiles_in_use(host_);
  const uint64_t live = tiles | (host_.pkru_offset != 0 ? kPkru : 0);
  frame.size = tiles != 0 ? host_.size_with_tiles : host_.xsave_size;
  frame.features = host_.xsave_mask | live;
  std::ranges::copy(area_, frame.bytes.begin());
  if (frame.size > area_.size())
    std::fill_n(&frame.bytes[area_.size()], frame.size - area_.size(), std::byte{});
  if (live != 0) save_live(frame, live);
  // As the kernel does, so that a handler's changes to these take effect.
  put(frame.bytes, kInUseOffset, get<uint64_t>(frame.bytes, kInUseOffset) | kX87AndSse | (live & kPkru));
  if (host_.pkru_offset != 0) {
    put(frame.bytes, host_.pkru_offset, read_pkru());
    write_pkru(0);
  }
  if (tiles != 0) release_tiles();
  reset();
}

void VectorState::set_handler_keys() const {
  if (host_.pkru_offset != 0) write_pkru(kHandlerPkru);
}

bool VectorState::leave_handler(Frame& frame) {
  if (frame.size < area_.size()) std::fill(&frame.bytes[frame.size], &frame.bytes[area_.size()], std::byte{});
  if (!load(frame.bytes, frame.features)) return false;
  if (tiles_in_use(host_) != 0) release_tiles();
  uint64_t live = host_.pkru_offset != 0 ? kPkru : 0;
  if (frame.size >= host_.size_with_tiles) live |= host_.tile_mask;
  live &= frame.features;
  put(frame.bytes, kInUseOffset, get<uint64_t>(frame.bytes, kInUseOffset) & live);
  if (live != 0) load_live(frame, live);
  return true;
}

bool VectorState::load(std::span<const std::byte> image, uint64_t features) {
  const auto in_use = get<uint64_t>(image, kInUseOffset);
  const auto reserved = image.subspan(kInUseOffset + sizeof in_use, kHeaderSize - sizeof in_use);
  if ((get<uint32_t>(image, kMxcsrOffset) & ~valid_mxcsr_bits()) != 0 ||
      std::ranges::any_of(reserved, [](std::byte byte) { return byte != std::byte{}; })) {
    return false;
  }
  generation_++;
  std::ranges::copy(image.first(area_.size()), area_.begin());
  put(area_, kInUseOffset, in_use & features & host_.xsave_mask);
  return true;
}

std::span<const std::byte> VectorState::pack(Image& buffer) const {
  const uint64_t in_use = get<uint64_t>(area_, kInUseOffset) & kPackedFeatures;
  std::copy_n(area_.begin(), kLegacySize, buffer.begin());
  put(buffer, kInUseOffset, in_use);
  size_t size = kInUseOffset + sizeof in_use;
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
  if (!take(kInUseOffset + sizeof(uint64_t), 0)) return false;
  const auto in_use = get<uint64_t>(image, kInUseOffset);
  if ((in_use & ~(host_.xsave_mask & kPackedFeatures)) != 0) return false;
  for (const Component& component : kPackedComponents) {
    if ((in_use >> component.number & 1) != 0 && !take(component.size, offset_of(component))) return false;
  }
  return packed.empty() && load(image, kPackedFeatures);
}

}  // namespace skidless::x86
