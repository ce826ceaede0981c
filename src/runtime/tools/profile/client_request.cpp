#include "runtime/tools/profile/client_request.h"

#include "runtime/engine/guest_memory.h"

namespace skidless::profile {
namespace {

// Rotations of %rdi by 3, 13, 61 and 51.
constexpr std::array<uint32_t, 4> kPreamble{0x03'c7c148, 0x0d'c7c148, 0x3d'c7c148, 0x33'c7c148};
constexpr uint64_t kRunningOnValgrind = 0x1001;
constexpr uint64_t kCallgrind = 'C' << 24 | 'T' << 16;
constexpr uint64_t kCachegrind = 'C' << 24 | 'G' << 16;
constexpr size_t kLongestReason = 512;

}  // namespace

ClientRequest client_request_at(const x86::Registers& registers) {
  using enum ClientRequest::Kind;
  if (engine::read_guest<std::array<uint32_t, 4>>(registers.pc - sizeof kPreamble) != kPreamble) return {};
  const auto words = engine::read_guest<std::array<uint64_t, 2>>({registers[x86::Reg::Rax]});
  switch (words ? words->front() : 0) {
    case kRunningOnValgrind: return {AskForValgrind};
    case kCallgrind: return {Dump};
    case kCallgrind + 1: return {Zero};
    case kCallgrind + 2: return {Toggle};
    case kCallgrind + 3: {
      const auto reason = engine::read_guest_string({words->back()}, kLongestReason);
      return {Dump, reason ? *reason : ""};
    }
    case kCallgrind + 4:
    case kCachegrind: return {Start};
    case kCallgrind + 5:
    case kCachegrind + 1: return {Stop};
    default: return {};
  }
}

}  // namespace skidless::profile
