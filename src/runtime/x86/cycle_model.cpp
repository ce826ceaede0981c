#include "runtime/x86/cycle_model.h"

#include <string_view>

#include "common/counts/event.h"

namespace skidless::x86 {
namespace {

constexpr int kSimple = 1;
constexpr int kMultiply = 3;
constexpr int kDivide = 15;
constexpr int kAtomic = 20;
constexpr int kRepString = 30;
constexpr int kSystem = 100;
static_assert(counts::max_per_instruction(counts::Event::Cycles) == kRepString + 2);

int base_cost(const ZydisDecodedInstruction& instruction, bool stores) {
  switch (instruction.mnemonic) {
    case ZYDIS_MNEMONIC_SYSCALL:
    case ZYDIS_MNEMONIC_INT:
    case ZYDIS_MNEMONIC_INT1:
    case ZYDIS_MNEMONIC_INT3:
    case ZYDIS_MNEMONIC_CPUID: return kSystem;
    case ZYDIS_MNEMONIC_MFENCE: return kAtomic;
    case ZYDIS_MNEMONIC_XCHG: return stores ? kAtomic : kSimple;
    default: break;
  }
  if ((instruction.attributes & ZYDIS_ATTRIB_HAS_LOCK) != 0) return kAtomic;
  constexpr auto kRepeated = ZYDIS_ATTRIB_HAS_REP | ZYDIS_ATTRIB_HAS_REPE | ZYDIS_ATTRIB_HAS_REPNE;
  if (instruction.meta.category == ZYDIS_CATEGORY_STRINGOP && (instruction.attributes & kRepeated) != 0) {
    return kRepString;
  }
  // Hundreds of scalar, x87 and vector mnemonics spell what they do.
  const std::string_view name = ZydisMnemonicGetString(instruction.mnemonic);
  const auto has = [&](std::string_view part) { return name.find(part) != std::string_view::npos; };
  if (has("div") || has("sqrt")) return kDivide;
  return has("mul") || has("madd") || has("msub") ? kMultiply : kSimple;
}

}  // namespace

int modelled_cycles(const ZydisDecodedInstruction& instruction, bool loads, bool stores) {
  return base_cost(instruction, stores) + (loads ? 1 : 0) + (stores ? 1 : 0);
}

}  // namespace skidless::x86
