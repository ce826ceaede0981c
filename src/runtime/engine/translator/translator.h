#pragma once

#include <vector>

#include "runtime/engine/translator/emitter.h"
#include "runtime/engine/translator/fragment.h"
#include "runtime/engine/translator/translation.h"

namespace skidless::x86 {

// Turns a region of guest code into host code that counts. The result depends on the request and
// the options alone, and is valid until the next call.
class Translator {
 public:
  explicit Translator(const DecodeOptions& options) : options_(options), decoder_(options) {}

  Result<const Translation*, DecodeError> translate(const RegionRequest& request);
  const Decoder& decoder() const { return decoder_; }
  const DecodeOptions& options() const { return options_; }
  void set_options(const DecodeOptions& options) {
    options_ = options;
    decoder_ = Decoder(options);
  }

 private:
  struct ForwardBranch {
    uint16_t site;
    uint8_t block;
  };
  struct PendingCall {
    uint16_t site;
    const Instruction* call;
  };

  void emit_region();
  void emit_head(Block& first);
  void emit_table_entry(EntryKind kind, Block& block);
  void emit_restore_unless_spared(Reg reg, const Block& block);
  void emit_block(size_t index);
  void emit_instruction(const Instruction& instruction);
  void emit_tail();
  void emit_trap(const Instruction& trap);
  void emit_tripwires(const Instruction& instruction);

  int32_t counter_increment(const Block& block, const counts::Charge& charge) const;
  void emit_charge_keeping_flags(const Block& block, const counts::Charge& charge);
  void emit_charge_before(const Instruction& spot, const Block& block, const counts::Charge& charge);
  void emit_check_keeping_flags();
  void emit_tallies(counts::Charge charge, bool flags_are_dead);
  void emit_block_count(const Block& block, bool flags_are_dead);
  void settle();
  void emit_log_entry(uint64_t entry);
  void emit_call_log(const Instruction& branch);
  void emit_stack_load_log();
  void emit_stack_pointer_log(size_t field);
  void emit_call_log_advance(int32_t entries);
  void emit_verification(size_t first, size_t end);

  void emit_branch(const Instruction& branch, const Block& block);
  void emit_direct(std::initializer_list<uint8_t> opcode, GuestAddr target, uint8_t block);
  void emit_call(const Instruction& call);
  void emit_forward(const Instruction& jump);
  void emit_jump_to_known_call(const Instruction& call);
  void emit_stepped_call(const Instruction& call);
  void emit_return(const Instruction& ret);
  void emit_indirect(const Instruction& branch, int32_t stack_change);
  Exit dynamic_exit(const Instruction& branch, EntryKind entry, int32_t stack_change);

  EntryKind kind_of_head() const;
  bool shares_calls() const { return !stepping() && !request_.may_change; }
  bool stepping() const { return is_step(request_.kind); }
  bool striding() const { return request_.kind == EntryKind::Stride; }

  DecodeOptions options_;
  Decoder decoder_;
  RegionRequest request_;
  Region region_;
  std::array<uint16_t, kMostRegionInstructions + 1> block_offsets_{};
  std::vector<ForwardBranch> forward_branches_;
  std::vector<PendingCall> pending_calls_;
  // For each register that has been left spilled, the instruction that replaces it.
  std::vector<std::pair<const Instruction*, Reg>> replacements_;
  size_t current_block_ = 0;
  size_t stripe_ = 0;
  Emitter out_;
};

}  // namespace skidless::x86
