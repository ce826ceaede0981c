#include "x86/portability.h"

#include <Zydis/MetaInfo.h>
#include <fmt/format.h>

#include "x86/data_address.h"
#include "x86/guest_memory.h"
#include "x86/instruction.h"

namespace skidless::x86 {
namespace {

// Enough for the prefix and the opcode of any encoding.
constexpr size_t kShownBytes = 6;

Refusal undecodable_at(GuestAddr pc) {
  std::array<uint8_t, kShownBytes> bytes{};
  const size_t size = read_code_prefix(pc, bytes.data(), bytes.size());
  return {fmt::format("the instruction that begins {:02x}", fmt::join(std::span(bytes).first(size), " ")),
          "it is invalid, or of an extension that skidless cannot decode, so it gets SIGILL"};
}

}  // namespace

Portability portability_of(const ZydisDecodedInstruction& decoded) {
  switch (decoded.meta.isa_ext) {
    case ZYDIS_ISA_EXT_ADOX_ADCX:
    case ZYDIS_ISA_EXT_AES:
    case ZYDIS_ISA_EXT_AMD3DNOW:
    case ZYDIS_ISA_EXT_AVXAES:
    case ZYDIS_ISA_EXT_AVX_VNNI:
    case ZYDIS_ISA_EXT_CLFLUSHOPT:
    case ZYDIS_ISA_EXT_CLWB:
    case ZYDIS_ISA_EXT_CLZERO:
    case ZYDIS_ISA_EXT_FMA4:
    case ZYDIS_ISA_EXT_GFNI:
    case ZYDIS_ISA_EXT_MOVDIR:
    case ZYDIS_ISA_EXT_SERIALIZE:
    case ZYDIS_ISA_EXT_SHA:
    case ZYDIS_ISA_EXT_SSE4A:
    case ZYDIS_ISA_EXT_TBM:
    case ZYDIS_ISA_EXT_VAES:
    case ZYDIS_ISA_EXT_VPCLMULQDQ:
    case ZYDIS_ISA_EXT_XOP: return Portability::FromHost;
    case ZYDIS_ISA_EXT_AMX_BF16:
    case ZYDIS_ISA_EXT_AMX_INT8:
    case ZYDIS_ISA_EXT_AMX_TILE:
    case ZYDIS_ISA_EXT_AVX512EVEX:
    case ZYDIS_ISA_EXT_AVX512VEX:
    case ZYDIS_ISA_EXT_ENQCMD:
    case ZYDIS_ISA_EXT_KEYLOCKER:
    case ZYDIS_ISA_EXT_KEYLOCKER_WIDE:
    case ZYDIS_ISA_EXT_MCOMMIT:
    case ZYDIS_ISA_EXT_MONITORX:
    case ZYDIS_ISA_EXT_PADLOCK:
    case ZYDIS_ISA_EXT_PKU:
    case ZYDIS_ISA_EXT_PT:
    case ZYDIS_ISA_EXT_RDPID:
    case ZYDIS_ISA_EXT_RDPRU:
    case ZYDIS_ISA_EXT_RTM:
    case ZYDIS_ISA_EXT_TSX_LDTRK:
    case ZYDIS_ISA_EXT_UINTR:
    case ZYDIS_ISA_EXT_WAITPKG:
    case ZYDIS_ISA_EXT_XSAVEC:
    case ZYDIS_ISA_EXT_XSAVES: return Portability::Absent;
    default: return Portability::Portable;
  }
}

std::optional<Refusal> refusal_at(GuestAddr pc, bool portable_cpu) {
  const auto decoded = decode_at(pc);
  if (!decoded || is_of_xeon_phi(decoded->instruction)) return undecodable_at(pc);
  if (portable_cpu && portability_of(decoded->instruction) != Portability::Portable)
    return Refusal{describe_instruction_at(pc), "the portable CPU lacks it, so it gets SIGILL"};
  if (is_of_transaction(decoded->instruction))
    return Refusal{describe_instruction_at(pc), "an abort would undo the counts, so it gets SIGILL"};
  return std::nullopt;
}

std::string describe_instruction_at(GuestAddr pc) {
  const auto decoded = decode_at(pc);
  if (!decoded) return "an instruction";
  return fmt::format("the {} instruction {}", ZydisISASetGetString(decoded->instruction.meta.isa_set),
                     ZydisMnemonicGetString(decoded->instruction.mnemonic));
}

}  // namespace skidless::x86
