#pragma once

#include <vector>

#include "base/non_copyable.h"
#include "runtime/engine/instrumentation/pace.h"
#include "runtime/engine/instrumentation/tallies.h"
#include "runtime/engine/translator/emitter.h"
#include "runtime/engine/translator/fragment.h"
#include "runtime/engine/translator/translation.h"

namespace skidless::engine {

// Turns a fragment of guest code into host code that counts. The result depends on the request, the options
// and the instrumentation alone, and is valid until the next call.
class Translator : NonCopyable {
 public:
  explicit Translator(const DecodeOptions& options, const InstrumentationList& instrumentation = {})
      : decoder_(options) {
    configure(options, instrumentation);
  }

  Result<const Translation*, DecodeError> translate(const FragmentRequest& request);
  const Decoder& decoder() const { return decoder_; }
  const DecodeOptions& options() const { return options_; }
  const InstrumentationList& instrumentation() const { return instrumentation_; }
  // The tallies and the pace of `options` join the instrumentation, at its end.
  void configure(const DecodeOptions& options, const InstrumentationList& instrumentation);

 private:
  struct ForwardBranch {
    uint16_t site;
    uint8_t block;
  };
  struct PendingCall {
    uint16_t site;
    const Instruction* call;
  };
  struct SideExit {
    Place place;
    GuestAddr target;
    uint16_t site;
    EntryKind entry;
    uint8_t depth;
  };
  struct Constant {
    uint16_t site;
    uint64_t value;
  };

  void emit_fragment();
  void emit_head(Block& first);
  void emit_table_entry(EntryKind kind, Block& block);
  int32_t rcx_at_match() const { return options_.amd ? 1 : 0; }
  void begin_jump_unless_matched();
  void emit_restore_unless_spared(Reg reg, const Block& block);
  void emit_block(size_t index);
  void emit_instruction(const Instruction& instruction);
  void emit_tail();
  void emit_trap(const Instruction& trap);

  counts::Charge charge_from(size_t block_index) const;
  void emit_addition(const Charged& charged);
  int32_t counter_increment(const Charged& charged) const;
  void emit_charge_keeping_flags(const Block& block, const Charged& charged);
  void emit_charge_before(const Instruction& spot, const Block& block, const Charged& charged);
  void emit_check_keeping_flags();
  void settle();
  void emit_verification(size_t first);
  size_t end_of_verification(size_t first) const;

  void emit_branch(const Instruction& branch, const Block& block);
  void emit_jcc(const Instruction& branch, const Block& block);
  void emit_direct(std::initializer_list<uint8_t> opcode, GuestAddr target, uint8_t block);
  void emit_link(std::initializer_list<uint8_t> opcode, GuestAddr target, EntryKind entry,
                 uint8_t block = Block::kNone);
  EntryKind kind_of_successor() const;
  void emit_call(const Instruction& call);
  void emit_forward(const Instruction& jump);
  void emit_jump_to_known_call(const Instruction& call);
  void emit_stepped_call(const Instruction& call);
  void emit_return(const Instruction& ret);
  void emit_indirect(const Instruction& branch, int32_t stack_change);
  Exit dynamic_exit(const Instruction& branch, EntryKind entry, int32_t stack_change);

  void emit_inlined(size_t index);
  void emit_guard(size_t index);
  void add_side_exit(size_t index, GuestAddr target, EntryKind entry);
  void emit_side_exits();
  void emit_constants();

  template <typename... Args>
  void instrument(void (Instrumentation::*hook)(const Site&, Args...), std::type_identity_t<Args>... args) {
    instrumentation_.emit(out_, request_.kind,
                          [&](Instrumentation& each, const Site& site) { (each.*hook)(site, args...); });
  }
  bool any(bool Instrumentation::Traits::*trait) const { return instrumentation_.any(trait); }
  bool lends_call(size_t block_index) const;
  EntryKind kind_of_head() const;
  bool shares_calls() const { return !stepping() && !request_.may_change; }
  bool stepping() const { return is_step(request_.kind); }
  bool striding() const { return request_.kind == EntryKind::Stride; }

  DecodeOptions options_;
  Decoder decoder_;
  std::optional<Tallies> tallies_;
  std::optional<Pace> pace_;
  InstrumentationList instrumentation_;
  FragmentRequest request_;
  Fragment fragment_;
  std::array<uint16_t, kMaxTraceInstructions + 1> block_offsets_{};
  std::vector<ForwardBranch> forward_branches_;
  std::vector<PendingCall> pending_calls_;
  std::vector<SideExit> side_exits_;
  std::vector<Constant> constants_;
  // For each register that has been left spilled, the instruction that replaces it.
  std::vector<std::pair<const Instruction*, Reg>> replacements_;
  size_t current_block_ = 0;
  size_t verified_until_ = 0;  // an index of an instruction
  Emitter out_;
};

}  // namespace skidless::engine
