#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "x86/cpuid.h"

namespace skidless::x86 {

// A thread's x87, SSE, AVX and AVX-512 registers, in the standard XSAVE form.
class VectorState {
 public:
  static constexpr size_t kLegacySize = 512;
  static constexpr size_t kHeaderSize = 64;
  static constexpr size_t kAlignment = 64;
  // AVX-512 and PKRU end at 2696.
  static constexpr size_t kMostSize = 2752;
  using Image = std::array<std::byte, kMostSize>;

  explicit VectorState(const HostCpu& host) : host_(host) { reset(); }

  void* area() { return area_.data(); }
  std::span<const std::byte> bytes() const { return std::span(area_).first(host_.xsave_size); }
  // The components that a signal frame holds.
  uint64_t frame_features() const;

  // Changes whenever the runtime replaces the state.
  uint32_t generation() const { return generation_; }

  // The state that a program starts with.
  void reset();
  // What a signal handler finds in its frame. The state is then the one that it starts with.
  Image enter_handler();
  // Takes the components in `features` from a frame. False if XRSTOR would refuse the image.
  bool leave_handler(const Image& image, uint64_t features);

  // The registers in a form that is the same on every CPU: the legacy area, a word that names the
  // components in use, and those of them that come later, without gaps.
  std::span<const std::byte> pack(Image& buffer) const;
  // False if that is damaged, or uses registers that this CPU lacks.
  bool unpack(std::span<const std::byte> packed);

 private:
  alignas(kAlignment) Image area_{};
  HostCpu host_;
  uint32_t generation_ = 0;
};

}  // namespace skidless::x86
