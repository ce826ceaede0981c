#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "common/cpuid/cpuid.h"
#include "runtime/x86/xsave_fields.h"

namespace skidless::x86 {

// A thread's x87, SSE, AVX and AVX-512 registers, in the standard XSAVE form.
class VectorState {
 public:
  static constexpr size_t kLegacySize = 512;
  static constexpr size_t kHeaderSize = 64;
  static constexpr size_t kAlignment = 64;
  // AVX-512 and PKRU end at 2696.
  static constexpr size_t kMaxSize = 2752;
  using Image = std::array<std::byte, kMaxSize>;

  // What a signal frame holds. It adds the components that stay in the CPU while the runtime runs: PKRU and,
  // if they are in use, AMX's tiles.
  struct Frame {
    static constexpr size_t kMaxSize = 11008;

    alignas(kAlignment) std::array<std::byte, kMaxSize> bytes;
    uint32_t size;
    uint64_t features;
  };

  explicit VectorState(const HostCpu& host) : host_(host) { reset(); }

  Image& area() { return area_; }
  std::span<const std::byte> bytes() const { return std::span(area_).first(host_.xsave_size); }
  // The largest frame that this CPU can have.
  uint32_t max_frame_size() const { return std::max(host_.xsave_size, host_.size_with_tiles); }

  // Where the last x87 instruction was.
  uint64_t x87_pointer() const { return get<uint64_t>(area_, kX87PointerOffset); }
  void set_x87_pointer(uint64_t address) { put(area_, kX87PointerOffset, address); }

  // All of %zmm0 to %zmm31. What the CPU lacks is zero.
  std::array<std::byte, 64> vector(size_t number) const;

  // Changes whenever the runtime replaces the state.
  uint32_t generation() const { return generation_; }

  // The state that a program starts with.
  void reset();
  // What a signal handler finds in its frame. The state is then the one that it starts with.
  void enter_handler(Frame& frame);
  // Until this, all protection keys are open, since the handler's stack may have any.
  void set_handler_keys() const;
  // Takes the frame's components, and resets the others. False if XRSTOR would refuse it.
  bool leave_handler(Frame& frame);

  // The registers in a form that is the same on every CPU: the legacy area, a word that names the
  // components in use, and those of them that come later, without gaps.
  std::span<const std::byte> pack(Image& buffer) const;
  // False if that is damaged, or uses registers that this CPU lacks.
  bool unpack(std::span<const std::byte> packed);

 private:
  static constexpr size_t kX87PointerOffset = 8;

  bool load(std::span<const std::byte> image, uint64_t features);

  alignas(kAlignment) Image area_{};
  HostCpu host_;
  uint32_t generation_ = 0;
};

}  // namespace skidless::x86
