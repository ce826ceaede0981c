#include "runtime/guest/sampled_state.h"

#include "common/abi/signal.h"
#include "runtime/engine/guest_memory.h"
#include "runtime/guest/memory/areas.h"

namespace skidless::guest {

using x86::Reg;

std::vector<GuestAddr> follow_frame_pointers(const x86::Registers& registers, size_t max) {
  struct Frame {
    GuestAddr next;
    GuestAddr return_address;
  };
  std::vector<GuestAddr> chain{registers.pc};
  // Most values that are no pointers are spared a fault.
  for (GuestAddr at{registers[Reg::Rbp]};
       chain.size() < max && at.raw >= kPageSize && at < layout::kUserEnd;) {
    const auto frame = engine::read_guest<Frame>(at);
    if (!frame) break;
    chain.push_back(frame->return_address);
    at = frame->next;
  }
  return chain;
}

std::array<uint64_t, PERF_REG_X86_64_MAX> in_perf_order(const x86::Registers& r) {
  // clang-format off
  return {r[Reg::Rax], r[Reg::Rbx], r[Reg::Rcx], r[Reg::Rdx], r[Reg::Rsi], r[Reg::Rdi], r[Reg::Rbp], r[Reg::Rsp],
          r.pc.raw, r.flags, abi::Sigcontext::kUserCode, abi::Sigcontext::kUserData, 0, 0, 0, 0,
          r[Reg::R8], r[Reg::R9], r[Reg::R10], r[Reg::R11], r[Reg::R12], r[Reg::R13], r[Reg::R14], r[Reg::R15]};
  // clang-format on
}

}  // namespace skidless::guest
