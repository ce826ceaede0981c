#include "runtime/engine/instruction_refusal.h"

#include <Zydis/MetaInfo.h>
#include <fmt/format.h>

#include "runtime/engine/data_address.h"
#include "runtime/engine/engine.h"
#include "runtime/engine/guest_memory.h"
#include "runtime/x86/instruction.h"
#include "runtime/x86/portability.h"

namespace skidless::engine {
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

}  // namespace skidless::engine
