// Nothing here knows which instruction waits for which. So a cost lies between the two extremes on a current
// core: it is about the geometric mean of the reciprocal throughput and the latency.
#include "runtime/x86/work_model.h"

#include <optional>

#include "common/counts/event.h"

namespace skidless::x86 {
namespace {

namespace work {
constexpr int kMove = 1;
constexpr int kSimple = 2;
constexpr int kMemoryOperand = 2;
constexpr int kTransfer = 4;
constexpr int kFloatingPoint = 5;
constexpr int kMultiply = 6;
constexpr int kString = 12;
constexpr int kFloatingDivide = 32;
constexpr int kDivide = 40;
constexpr int kWideDivide = 56;
constexpr int kGather = 40;
constexpr int kAtomic = 60;
constexpr int kStartOfRep = 80;
constexpr int kMicrocode = 120;
constexpr int kLongest = 240;
}  // namespace work
static_assert(work::kLongest + 2 * work::kMemoryOperand <= counts::kMaxCyclesOfWork * counts::kWorkPerCycle);

// Those that are much slower than the rest of their category.
std::optional<int> work_by_mnemonic(const ZydisDecodedInstruction& instruction) {
  switch (instruction.mnemonic) {
    case ZYDIS_MNEMONIC_DIV:
    case ZYDIS_MNEMONIC_IDIV: return instruction.operand_width == 64 ? work::kWideDivide : work::kDivide;
    case ZYDIS_MNEMONIC_MUL:
    case ZYDIS_MNEMONIC_IMUL:
    case ZYDIS_MNEMONIC_MULX:
    case ZYDIS_MNEMONIC_CRC32:
    case ZYDIS_MNEMONIC_PDEP:
    case ZYDIS_MNEMONIC_PEXT:
    case ZYDIS_MNEMONIC_BSF:
    case ZYDIS_MNEMONIC_BSR:
    case ZYDIS_MNEMONIC_SHLD:
    case ZYDIS_MNEMONIC_SHRD: return work::kMultiply;
    case ZYDIS_MNEMONIC_FDIV:
    case ZYDIS_MNEMONIC_FDIVP:
    case ZYDIS_MNEMONIC_FDIVR:
    case ZYDIS_MNEMONIC_FDIVRP:
    case ZYDIS_MNEMONIC_FIDIV:
    case ZYDIS_MNEMONIC_FIDIVR:
    case ZYDIS_MNEMONIC_FSQRT: return work::kDivide;
    case ZYDIS_MNEMONIC_LFENCE:
    case ZYDIS_MNEMONIC_POPFQ: return work::kAtomic;
    case ZYDIS_MNEMONIC_MFENCE:
    case ZYDIS_MNEMONIC_CLFLUSH:
    case ZYDIS_MNEMONIC_FPREM:
    case ZYDIS_MNEMONIC_FPREM1:
    case ZYDIS_MNEMONIC_FSCALE: return work::kMicrocode;
    case ZYDIS_MNEMONIC_PAUSE:
    case ZYDIS_MNEMONIC_CPUID:
    case ZYDIS_MNEMONIC_FSIN:
    case ZYDIS_MNEMONIC_FCOS:
    case ZYDIS_MNEMONIC_FSINCOS:
    case ZYDIS_MNEMONIC_FPTAN:
    case ZYDIS_MNEMONIC_FPATAN:
    case ZYDIS_MNEMONIC_F2XM1:
    case ZYDIS_MNEMONIC_FYL2X:
    case ZYDIS_MNEMONIC_FYL2XP1: return work::kLongest;
    default: return std::nullopt;
  }
}

std::optional<int> work_by_category(const ZydisDecodedInstruction& instruction) {
  constexpr auto kRepeats = ZYDIS_ATTRIB_HAS_REP | ZYDIS_ATTRIB_HAS_REPE | ZYDIS_ATTRIB_HAS_REPNE;
  switch (instruction.meta.category) {
    case ZYDIS_CATEGORY_NOP:
    case ZYDIS_CATEGORY_WIDENOP:
    case ZYDIS_CATEGORY_CET:
    case ZYDIS_CATEGORY_DATAXFER:
    case ZYDIS_CATEGORY_PUSH:
    case ZYDIS_CATEGORY_POP: return work::kMove;
    case ZYDIS_CATEGORY_LOGICAL_FP:
    case ZYDIS_CATEGORY_BLEND:
    case ZYDIS_CATEGORY_BROADCAST: return work::kSimple;
    case ZYDIS_CATEGORY_UNCOND_BR:
    case ZYDIS_CATEGORY_CALL:
    case ZYDIS_CATEGORY_RET: return work::kTransfer;
    case ZYDIS_CATEGORY_X87_ALU:
    case ZYDIS_CATEGORY_AES:
    case ZYDIS_CATEGORY_VAES:
    case ZYDIS_CATEGORY_SHA:
    case ZYDIS_CATEGORY_PCLMULQDQ:
    case ZYDIS_CATEGORY_VPCLMULQDQ:
    case ZYDIS_CATEGORY_IFMA: return work::kMultiply;
    case ZYDIS_CATEGORY_STTNI: return work::kString;
    case ZYDIS_CATEGORY_STRINGOP:
      return (instruction.attributes & kRepeats) != 0 ? work::kStartOfRep : work::kString;
    case ZYDIS_CATEGORY_GATHER:
    case ZYDIS_CATEGORY_AVX2GATHER:
    case ZYDIS_CATEGORY_SCATTER: return work::kGather;
    case ZYDIS_CATEGORY_SYSTEM:
    case ZYDIS_CATEGORY_SERIALIZE:
    case ZYDIS_CATEGORY_CLFLUSHOPT:
    case ZYDIS_CATEGORY_CLWB: return work::kMicrocode;
    case ZYDIS_CATEGORY_SYSCALL:
    case ZYDIS_CATEGORY_INTERRUPT:
    case ZYDIS_CATEGORY_XSAVE:
    case ZYDIS_CATEGORY_XSAVEOPT:
    case ZYDIS_CATEGORY_RDRAND:
    case ZYDIS_CATEGORY_RDSEED: return work::kLongest;
    default: return std::nullopt;
  }
}

// Every form of SSE and AVX has the same opcodes for a division and for a square root.
bool divides_floats(const ZydisDecodedInstruction& instruction) {
  constexpr uint8_t kSquareRootOpcode = 0x51;
  constexpr uint8_t kDivideOpcode = 0x5e;
  return (instruction.opcode_map == ZYDIS_OPCODE_MAP_0F || instruction.opcode_map == ZYDIS_OPCODE_MAP_MAP5) &&
         (instruction.opcode == kSquareRootOpcode || instruction.opcode == kDivideOpcode);
}

int work_in_registers(const ZydisDecodedInstruction& instruction, bool on_floats, bool stores) {
  if ((instruction.attributes & ZYDIS_ATTRIB_HAS_LOCK) != 0 ||
      (instruction.mnemonic == ZYDIS_MNEMONIC_XCHG && stores))
    return work::kAtomic;
  if (const auto known = work_by_mnemonic(instruction)) return *known;
  if (const auto known = work_by_category(instruction)) return *known;
  if (!on_floats) return work::kSimple;
  return divides_floats(instruction) ? work::kFloatingDivide : work::kFloatingPoint;
}

}  // namespace

int work_of(const ZydisDecodedInstruction& instruction, bool on_floats, bool loads, bool stores) {
  return work_in_registers(instruction, on_floats, stores) + (loads ? work::kMemoryOperand : 0) +
         (stores ? work::kMemoryOperand : 0);
}

}  // namespace skidless::x86
