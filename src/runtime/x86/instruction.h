#pragma once

#include <Zydis/Decoder.h>

#include <cstdint>
#include <span>

#include "base/result.h"
#include "base/units.h"
#include "common/counts/branch.h"
#include "common/counts/tally.h"
#include "runtime/x86/registers.h"

namespace skidless::x86 {

inline constexpr size_t kLongestInstruction = 15;

enum class Flow : uint8_t {
  Plain,
  Branch,         // jcc
  CountedBranch,  // loop and jrcxz
  Jump,
  IndirectJump,
  Call,
  IndirectCall,
  Return,
  Trap,  // the runtime performs it
};

// How a string instruction repeats.
enum class Repeat : uint8_t { No, Counted, WhileEqual, WhileUnequal };

enum class TrapKind : uint8_t {
  Syscall,
  Interrupt,  // int3, int1, int $4, int $0x80
  FarBranch,  // refused: it could leave 64-bit mode
  // The translator makes these of other instructions, which a step then runs.
  Requested,  // by Instrumentation::stops_before
  OwnStep,    // see Instruction::stores_x87_pointer and Instrumentation::runs_alone
  // Their results come from outside the program.
  Cpuid,
  Rdtsc,
  Rdtscp,
  Rdrand,
  Rdseed,
  Rdpid,
  Rdpmc,
  Xgetbv,
  // With DecodeOptions::trap_system_state.
  Rdpkru,
  Wrpkru,
  Rdpru,
  TimedWait,  // tpause and umwait
  SegmentLimit,
  SystemRegister,  // sgdt, sidt, sldt, str and smsw
  // Only on the portable CPU.
  Fxsave,
  Xsave,
  Xrstor,  // Cpu performs it, and never stops for it
  Marker,  // a nop of skidless.h or of valgrind.h
  Pause,
};

// The operands of a Marker.
inline constexpr uint8_t kBeginMarker = 'B';
inline constexpr uint8_t kEndMarker = 'E';
inline constexpr uint8_t kClientRequestMarker = 'V';

struct Trap {
  TrapKind kind = TrapKind::Syscall;
  uint8_t length = 0;
  uint8_t operand = 0;  // an interrupt's vector, or the register that takes the result
  uint8_t operand_size = 0;
};

// What the translator needs to know of one instruction.
struct Instruction {
  GuestAddr pc;
  GuestAddr target;  // of a direct branch, or of a RIP-relative operand
  const uint8_t* bytes = nullptr;
  counts::Charge charge;
  uint16_t popped = 0;  // by `ret $n`
  Trap trap;
  Flow flow = Flow::Plain;
  Repeat repeat = Repeat::No;
  uint8_t weight = 1;  // see Instrumentation::weigh
  uint8_t length = 0;
  uint8_t opcode = 0;
  uint8_t modrm_offset = 0;
  // The fourth bits of ModRM's index and base, and whether addresses are 32 bits wide.
  bool extended_index : 1 = false;
  bool extended_base : 1 = false;
  bool short_address : 1 = false;
  bool rip_relative : 1 = false;
  bool is_lea64 : 1 = false;
  // It cannot fault, and it sets all six arithmetic flags without reading them. So the flags are
  // dead just before it, even to a signal handler.
  bool redefines_flags : 1 = false;
  bool redefines_all_but_carry : 1 = false;
  bool uses_counter_reg : 1 = false;
  bool writes_counter_reg : 1 = false;
  bool uses_gs : 1 = false;
  bool is_popf : 1 = false;
  bool is_pushf : 1 = false;
  bool is_nop : 1 = false;
  bool is_atomic : 1 = false;  // if it has a memory operand
  // It may put %rsp on another stack.
  bool loads_stack_pointer : 1 = false;
  // It stores the address of the last x87 instruction, which must be the guest's and not the cache's.
  bool stores_x87_pointer : 1 = false;
  bool is_from_host : 1 = false;  // see Portability
  // These are known only if the decoder was asked for them.
  bool loads : 1 = false;
  bool stores : 1 = false;

  GuestAddr next() const { return pc + length; }
  std::span<const uint8_t> encoding() const { return {bytes, length}; }
  bool is_call() const { return flow == Flow::Call || flow == Flow::IndirectCall; }
  bool is_conditional() const { return flow == Flow::Branch || flow == Flow::CountedBranch; }
  counts::BranchKind branch_kind() const;
};

struct DecodeOptions {
  counts::TallySet tallies;
  bool amd = false;
  // Otherwise only cpuid traps, and rdtsc and its kin run as they are.
  bool trap_outside_results = false;
  bool trap_rdpmc = false;
  // The instructions of protection keys and, among outside results, the rarer ones.
  bool trap_system_state = false;
  // See portability.h and portable_state.h.
  bool portable_cpu = false;
  bool trap_markers = false;
  bool trap_client_requests = false;
  // Where threads take turns, one that spins should make way.
  bool trap_pause = false;
  counts::Event pace = counts::Event::Instructions;  // `tallies` has what it needs

  std::optional<counts::Tally> packed_tally() const { return counts::packed_tally(tallies, pace); }
  bool operator==(const DecodeOptions&) const = default;
};

// The general register of which this is a part, if any.
Reg general_of(ZydisRegister reg);
// xbegin, xend or xabort. CPUID denies them.
bool is_of_transaction(const ZydisDecodedInstruction& decoded);
// No x86-64 CPU has these encodings.
bool is_of_xeon_phi(const ZydisDecodedInstruction& decoded);

// A nop, a prefetch or a flush: its memory operand is no access.
bool is_only_a_hint(const ZydisDecodedInstruction& decoded);

enum class DecodeError : uint8_t { Invalid, TooLong, Truncated };

class Decoder {
 public:
  explicit Decoder(const DecodeOptions& options);

  // The result points into `bytes`.
  Result<Instruction, DecodeError> decode(std::span<const uint8_t> bytes, GuestAddr pc,
                                          bool find_accesses = false) const;
  struct RegisterUse {
    counts::EnumSet<Reg> all;  // every general register that it names or implies
    Reg replaced = Reg::None;  // one of those that it sets whole, whatever it held
    bool is_common = false;    // otherwise it may have effects on registers that the decoder does not list
  };
  RegisterUse registers_of(const Instruction& instruction) const;

 private:
  ZydisDecoder zydis_{};
  DecodeOptions options_;
};

}  // namespace skidless::x86
