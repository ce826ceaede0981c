#include "runtime/engine/modelling/model_log.h"

#include <algorithm>
#include <bit>

#include "common/counts/geometry.h"
#include "runtime/engine/cache/code_cache.h"
#include "runtime/engine/modelling/gates.h"
#include "runtime/models/log.h"

namespace skidless::engine {
namespace {

using models::Access;
using models::Run;
using models::Source;

constexpr ThreadWord kRunCursor = model_word(offsetof(ModelWords, run_cursor));
constexpr ThreadWord kAccessCursor = model_word(offsetof(ModelWords, access_cursor));

// The read comes first. None if they are irregular: then an event could grow by more than its
// max_per_instruction, or no lea finds the address.
std::optional<std::vector<MemoryOperand>> regular_accesses(const Instruction& instruction) {
  std::vector<MemoryOperand> operands = memory_operands(instruction.encoding(), instruction.pc);
  std::erase_if(operands, [](const MemoryOperand& operand) { return operand.is_hint; });
  const auto reads = std::ranges::count_if(operands, &MemoryOperand::reads);
  if (reads > 1 || std::ssize(operands) - reads > 1) return std::nullopt;
  for (const MemoryOperand& operand : operands) {
    if (!Site::can_address(operand) || operand.size > Access::kMaxSize) return std::nullopt;
  }
  if (operands.size() == 2 && !operands[0].reads) std::swap(operands[0], operands[1]);
  return operands;
}

uint64_t line_of(GuestAddr address) { return address.raw >> counts::kLineShift; }

//     mov  %gs:cursor, %r11
//     movl $word, (%r11)          four times
//     lea  16(%r11), %r11
//     mov  %r11, %gs:cursor
void emit_run(Emitter& out, const Run& run) {
  out.hold(Holder::Temporary);
  out.hot().mov(kCounterReg, kRunCursor);
  int32_t offset = 0;
  for (const uint32_t word : std::bit_cast<std::array<uint32_t, 4>>(run))
    out.hot().mov32(Memory{kCounterReg, std::exchange(offset, offset + 4)}, word);
  out.hot().lea(kCounterReg, {kCounterReg, offset});
  out.hot().mov(kRunCursor, kCounterReg);
}

// A run's first access moves the cursor past all of them, so that no other waits for a store.
//     mov  %gs:cursor, %r11
//     lea  n(base), base          an operand with an index or a segment borrows %rcx instead
//     mov  base, offset(%r11)
//     lea  -n(base), base
//     movw $tag, offset+6(%r11)
void emit_access(const Site& site, const MemoryOperand& operand, uint16_t tag, int index, int in_run) {
  Emitter& out = site.out;
  const auto displacement = static_cast<int32_t>(operand.displacement);
  const bool is_in_place = operand.segment == MemoryOperand::Segment::None && operand.index == Reg::None &&
                           operand.base != kCounterReg && !operand.short_address && displacement != INT32_MIN;
  const bool borrows = !operand.is_constant() && !is_in_place;
  if (borrows) site.address_to_rcx(operand, operand.short_address);
  out.hold(Holder::Temporary);
  out.hot().mov(kCounterReg, kAccessCursor);
  const int32_t offset = index == 0 ? 0 : (index - in_run) * int32_t{sizeof(Access)};
  if (operand.is_constant()) {
    const uint64_t word = operand.range({}).start.raw | uint64_t{tag} << Access::kTagShift;
    out.hot().mov32(Memory{kCounterReg, offset}, static_cast<uint32_t>(word));
    out.hot().mov32(Memory{kCounterReg, offset + 4}, static_cast<uint32_t>(word >> 32));
  } else {
    const bool moves_base = !borrows && displacement != 0;
    if (moves_base) out.hot().lea(operand.base, {operand.base, displacement});
    out.hot().mov(Memory{kCounterReg, offset}, borrows ? Reg::Rcx : operand.base);
    if (moves_base) out.hot().lea(operand.base, {operand.base, -displacement});
    out.hot().mov16(Memory{kCounterReg, offset + Access::kTagShift / 8}, tag);
  }
  if (borrows) out.restore(Reg::Rcx);
  if (index != 0) return;
  out.hot().lea(kCounterReg, {kCounterReg, in_run * int32_t{sizeof(Access)}});
  out.hot().mov(kAccessCursor, kCounterReg);
}

enum class ModelPart : uint8_t { Fetches, Accesses, Branches };

class ModelLog final : public Instrumentation {
 public:
  ModelLog()
      : Instrumentation(
            {.name = "model log", .sees_every_branch = true, .reads_registers = true, .feeds_models = true}) {
  }
  virtual ~ModelLog() = default;

  bool runs_alone(const Instruction& instruction) const override { return !regular_accesses(instruction); }

  void emit_block_start(const Site& /*site*/, std::span<const Instruction> block) override {
    block_ = block;
    runs_.clear();
    plans_.clear();
    for (const Instruction& instruction : block) {
      // A call can be entered from another fragment.
      const bool is_entry = runs_.empty() || instruction.is_call();
      const uint64_t line = line_of(instruction.next() - 1);
      if (is_entry || line != line_of(instruction.pc - 1))
        runs_.push_back(
            {.start = instruction.pc.raw, .needs_two_lines = is_entry && line != line_of(instruction.pc)});
      Run& run = runs_.back();
      auto operands = regular_accesses(instruction);
      run.is_irregular = !operands;
      plans_.push_back(
          {runs_.size() - 1, run.accesses, operands ? std::move(*operands) : std::vector<MemoryOperand>{}});
      run.size += instruction.length;
      run.instructions++;
      run.accesses += plans_.back().operands.size();
      run.last_length = instruction.length & 15;
      if (instruction.flow == Flow::Plain || instruction.flow == Flow::Jump) continue;
      run.kind = instruction.branch_kind();
      (instruction.is_conditional() ? run.is_conditional : run.has_target) = Run::kListed;
    }
  }

  void emit_before(const Site& site, const Instruction& instruction) override {
    if (instruction.flow == Flow::Trap) return;
    const Plan& plan = plan_of(instruction);
    const Run& run = runs_[plan.run];
    if (instruction.pc.raw == run.start) emit_run(site.out, run);
    for (int index = plan.first_access; const MemoryOperand& operand : plan.operands) {
      const uint16_t tag = Access::tag(operand.reads ? Source::Load : Source::Store, operand.size,
                                       instruction.pc.raw - run.start);
      emit_access(site, operand, tag, index++, run.accesses);
    }
    if (run.is_irregular) emit_gate(site, instruction, GateKind::AlwaysAsks);
  }

  // How many times an instruction of the block may add to the events of a part.
  size_t chances(ModelPart part, const Instruction& instruction) const {
    const Plan& plan = plan_of(instruction);
    switch (part) {
      case ModelPart::Fetches: return instruction.pc.raw == runs_[plan.run].start ? 1 : 0;
      case ModelPart::Accesses: return plan.operands.size();
      case ModelPart::Branches: break;
    }
    return instruction.flow != Flow::Plain && instruction.flow != Flow::Jump && instruction.flow != Flow::Call
               ? 1
               : 0;
  }

 private:
  struct Plan {
    size_t run;
    int first_access;  // in its run
    std::vector<MemoryOperand> operands;
  };

  const Plan& plan_of(const Instruction& instruction) const { return plans_[&instruction - block_.data()]; }

  // Of the block that is being translated.
  std::span<const Instruction> block_;
  std::vector<Run> runs_;
  std::vector<Plan> plans_;  // one for each instruction
};

ModelLog the_model_log;

class Gates final : public Instrumentation {
 public:
  constexpr Gates(ModelPart part, std::string_view name)
      : Instrumentation({.name = name, .reads_registers = true, .feeds_models = true}), part_(part) {}

  void emit_before(const Site& site, const Instruction& instruction) override {
    if (instruction.flow == Flow::Trap) return;
    for (size_t left = the_model_log.chances(part_, instruction); left != 0; left--)
      emit_gate(site, instruction, GateKind::TakesCredit);
  }

 private:
  ModelPart part_;
};

constinit Gates fetch_gates(ModelPart::Fetches, "fetch gates");
constinit Gates access_gates(ModelPart::Accesses, "access gates");
constinit Gates branch_gates(ModelPart::Branches, "branch gates");

// Each level of the caches and TLBs has an event for each source, in their order.
Gates& gates_for(counts::Event part) {
  if (part >= counts::Event::ConditionalMisses) return branch_gates;
  const int source = (static_cast<int>(part) - static_cast<int>(counts::Event::L1FetchMisses)) % 3;
  return static_cast<Source>(source) == Source::Fetch ? fetch_gates : access_gates;
}

}  // namespace

Instrumentation& model_log() { return the_model_log; }

void add_gates_for(counts::Event event, CodeCache& cache) {
  cache.add_once(the_model_log);
  if (event != counts::Event::EstimatedCycles)
    counts::parts_of(event).for_each([&](counts::Event part) { cache.add_once(gates_for(part)); });
}

}  // namespace skidless::engine
