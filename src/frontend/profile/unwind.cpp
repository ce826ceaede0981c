#include "frontend/profile/unwind.h"

#include "frontend/symbols/binary.h"

namespace skidless::profile {
namespace {

using symbols::FrameState;
using symbols::StackCopy;
using Step = symbols::UnwindTable::Step;

constexpr std::array kInDwarfOrder{PERF_REG_X86_AX,  PERF_REG_X86_DX,  PERF_REG_X86_CX,  PERF_REG_X86_BX,
                                   PERF_REG_X86_SI,  PERF_REG_X86_DI,  PERF_REG_X86_BP,  PERF_REG_X86_SP,
                                   PERF_REG_X86_R8,  PERF_REG_X86_R9,  PERF_REG_X86_R10, PERF_REG_X86_R11,
                                   PERF_REG_X86_R12, PERF_REG_X86_R13, PERF_REG_X86_R14, PERF_REG_X86_R15,
                                   PERF_REG_X86_IP};

bool return_through(uint64_t slot, const StackCopy& stack, FrameState& state) {
  state.registers[FrameState::kPc] = stack.word_at(slot).value_or(0);
  state.registers[FrameState::kRsp] = slot + sizeof(uint64_t);
  state.is_interrupted = false;
  return state.registers[FrameState::kPc] != 0;
}

bool step_out(const Module& module, uint64_t offset, const StackCopy& stack, FrameState& state) {
  // Our vDSO's functions have no frames.
  if (module.name == samples::kVdso) return return_through(state.registers[FrameState::kRsp], stack, state);
  if (const auto address = module.binary ? module.binary->address_of(offset) : std::nullopt) {
    const Step step = module.binary->unwinding().step_out(*address, stack, state);
    if (step != Step::NoRule) return step == Step::Caller;
  }
  // JITs write no rules, and most keep frame pointers.
  const uint64_t frame = state.registers[FrameState::kRbp];
  state.registers[FrameState::kRbp] = stack.word_at(frame).value_or(0);
  return return_through(frame + sizeof(uint64_t), stack, state);
}

}  // namespace

void unwind(const perf::Sample& sample, const AddressMap& map, const Modules& modules,
            std::vector<GuestAddr>& chain) {
  FrameState state{};
  for (size_t i = 0; i < kInDwarfOrder.size(); i++) state.registers[i] = sample.registers[kInDwarfOrder[i]];
  const StackCopy stack{state.registers[FrameState::kRsp], sample.stack};
  chain.assign(1, sample.ip);
  // Each frame takes a word at least, so this ends a loop in broken rules.
  while (chain.size() <= sample.stack.size() / sizeof(uint64_t)) {
    const auto location = map.locate({state.registers[FrameState::kPc] - (state.is_interrupted ? 0 : 1)});
    if (!location || !step_out(modules[location->module], location->offset, stack, state)) return;
    chain.push_back({state.registers[FrameState::kPc] | (state.is_interrupted ? samples::kInterrupted : 0)});
  }
}

}  // namespace skidless::profile
