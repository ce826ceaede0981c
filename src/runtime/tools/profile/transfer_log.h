// Logs the thread's counts wherever it may pass from one function to another.
#pragma once

#include "runtime/engine/instrumentation/instrumentation.h"
#include "runtime/tools/profile/function_bounds.h"

namespace skidless::profile {

// An entry of the log. The sum of each tally in TransferLog::in_memory follows it.
struct Transfer {
  enum class Kind : uint16_t {
    Call,
    Return,
    TailCall,   // a jump to the start of another function, or an indirect one, taken or not
    Jump,       // into the middle of another, as back from a cold part
    Stub,       // the jump of a PLT entry, which belongs to its caller
    StackLoad,  // an instruction has loaded %rsp
    Arrival,    // the top of a fragment that is in no known function
  };
  static constexpr uint32_t kNoFunction = UINT32_MAX;

  GuestAddr sp;
  // The counter's register, with the instruction at `pc` retired, unless this is an Arrival.
  uint64_t counter;
  uint64_t pc : 48;
  Kind kind : 16;
  uint32_t offset_in_function;
  uint32_t ebp;
  GuestAddr loaded_sp;

  // 0 if it is not known.
  GuestAddr function() const { return {offset_in_function != kNoFunction ? pc - offset_in_function : 0}; }
};

class TransferLog final : public engine::Instrumentation {
 public:
  TransferLog(const FunctionBounds& bounds, counts::TallySet tallies);

  size_t words_per_entry() const { return sizeof(Transfer) / sizeof(uint64_t) + in_memory.size(); }

  void emit_block_start(const engine::Site& site, std::span<const x86::Instruction> block) override;
  void emit_before(const engine::Site& site, const x86::Instruction& instruction) override;
  void emit_after(const engine::Site& site, const x86::Instruction& instruction) override;
  void emit_branch(const engine::Site& site, const x86::Instruction& branch) override;

  const std::optional<counts::Tally> packed;
  const std::vector<counts::Tally> in_memory;

 private:
  bool is_in_plt(const engine::Site& site) const;
  void emit_entry(const engine::Site& site, Transfer::Kind kind, const counts::Charge& own) const;

  const FunctionBounds& bounds_;
};

}  // namespace skidless::profile
