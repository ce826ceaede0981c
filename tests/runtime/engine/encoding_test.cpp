// Random encodings, which need not run on this host. Zydis's full decoding is the reference for the
// shortcuts that the translator takes over raw fields.
#include <Zydis/Zydis.h>
#include <fmt/format.h>
#include <gtest/gtest.h>

#include <random>

#include "program.h"
#include "runtime/engine/translator/translator.h"

namespace skidless::engine::test {
namespace {

using Bytes = std::array<uint8_t, kLongestInstruction>;

struct Decoded {
  ZydisDecodedInstruction instruction;
  std::array<ZydisDecodedOperand, ZYDIS_MAX_OPERAND_COUNT> all_operands;

  std::span<const ZydisDecodedOperand> operands() const {
    return {all_operands.data(), instruction.operand_count};
  }
};

std::optional<Decoded> decode_fully(std::span<const uint8_t> bytes) {
  ZydisDecoder decoder;
  ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
  ZydisDecoderEnableMode(&decoder, ZYDIS_DECODER_MODE_MPX, ZYAN_FALSE);
  Decoded decoded;
  const ZyanStatus status = ZydisDecoderDecodeFull(&decoder, bytes.data(), bytes.size(), &decoded.instruction,
                                                   decoded.all_operands.data());
  return ZYAN_SUCCESS(status) ? std::optional(decoded) : std::nullopt;
}

// Random bytes behind a random choice of prefixes. ModRM is `modrm`, where `modrm_mask` has a bit.
Bytes any_encoding(std::mt19937_64& random, uint8_t modrm = 0, uint8_t modrm_mask = 0) {
  const auto any = [&](unsigned mask, unsigned set = 0) {
    return static_cast<uint8_t>((random() & mask) | set);
  };
  const uint8_t legacy = std::to_array<uint8_t>({0x66, 0xf2, 0xf3, 0x67, 0x64, 0x65, 0x3e, 0x41})[any(7)];
  const uint8_t rex = any(15, 0x40);
  const uint8_t unused_vvvv = any(1) != 0 ? 0x78 : 0;
  const std::array<std::vector<uint8_t>, 8> starts{
      {{legacy, rex},
       {legacy},
       {legacy, rex, 0x0f},
       {legacy, rex, 0x0f, any(2, 0x38)},
       {0xc5, any(0xff, unused_vvvv)},
       {0xc4, any(0xe3), any(0xff, unused_vvvv)},
       {0x8f, any(0xe3, 8), any(0xfc, unused_vvvv)},
       {0x62, any(0xf3), any(0xff, unused_vvvv | 4), any(0x71, 8)}}};
  const std::vector<uint8_t>& start = starts[any(7)];
  Bytes bytes;
  for (uint8_t& byte : bytes) byte = any(0xff);
  std::ranges::copy(start, bytes.begin());
  bytes[start.size() + 1] = any(0xff & ~modrm_mask, modrm);
  return bytes;
}

std::string hex(std::span<const uint8_t> bytes) { return fmt::format("{:02x}", fmt::join(bytes, " ")); }

ZydisRegister whole(ZydisRegister reg) {
  return ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, reg);
}

bool names(const Decoded& decoded, ZydisRegister reg) {
  return std::ranges::any_of(decoded.operands(), [&](const ZydisDecodedOperand& operand) {
    if (operand.type == ZYDIS_OPERAND_TYPE_REGISTER) return whole(operand.reg.value) == reg;
    return operand.type == ZYDIS_OPERAND_TYPE_MEMORY &&
           (whole(operand.mem.base) == reg || whole(operand.mem.index) == reg);
  });
}

TEST(Encodings, EveryUseOfTheCounterRegisterIsFound) {
  std::mt19937_64 random(1);
  const Decoder decoder({});
  size_t uses = 0;
  for (int i = 0; i < 500'000; i++) {
    const Bytes bytes = any_encoding(random);
    const auto ours = decoder.decode(bytes, {});
    const auto reference = ours && ours->flow != Flow::Trap ? decode_fully(bytes) : std::nullopt;
    // sysret implies %r11, but only ever faults.
    if (!reference || reference->instruction.mnemonic == ZYDIS_MNEMONIC_SYSRET) continue;
    ASSERT_EQ(ours->uses_counter_reg, names(*reference, ZYDIS_REGISTER_R11)) << hex(bytes);
    uses += ours->uses_counter_reg ? 1 : 0;
  }
  EXPECT_GT(uses, 5000);
}

// Everything about an instruction except the base and displacement of the memory that ModRM names.
std::string without_address(const Decoded& decoded) {
  std::string text = ZydisMnemonicGetString(decoded.instruction.mnemonic);
  for (const ZydisDecodedOperand& operand : decoded.operands()) {
    text += fmt::format(" {}:", operand.size);
    if (operand.type == ZYDIS_OPERAND_TYPE_REGISTER) text += ZydisRegisterGetString(operand.reg.value);
    if (operand.type == ZYDIS_OPERAND_TYPE_IMMEDIATE) text += std::to_string(operand.imm.value.u);
    if (operand.type == ZYDIS_OPERAND_TYPE_MEMORY) text += ZydisRegisterGetString(operand.mem.index);
  }
  return text;
}

// A borrowed base must be one that the guest does not use, and that a fault would give back.
bool has_sound_address(const Decoded& host, const Decoded& guest, const Instruction& instruction,
                       const Row& row) {
  const auto memory = std::ranges::find_if(host.operands(), [](const ZydisDecodedOperand& operand) {
    return operand.type == ZYDIS_OPERAND_TYPE_MEMORY && operand.encoding == ZYDIS_OPERAND_ENCODING_MODRM_RM;
  });
  if (memory == host.operands().end()) return false;
  const auto& address = memory->mem;
  if (address.base == ZYDIS_REGISTER_RIP) return true;
  // Zydis 4.0 finds %r13d in an absolute address that has REX.B and is 32 bits wide. The CPU does not.
  const auto& raw = host.instruction.raw;
  if (raw.modrm.mod == 0) {
    return raw.sib.base == 5 && raw.disp.value == static_cast<int64_t>(instruction.target.raw);
  }
  return address.disp.value == 0 && !names(guest, whole(address.base)) &&
         row.place.spilled[0] == static_cast<Reg>(whole(address.base) - ZYDIS_REGISTER_RAX);
}

TEST(Encodings, RewritingARipRelativeOperandChangesNothingElse) {
  std::mt19937_64 random(2);
  const auto translator = std::make_unique<Translator>(DecodeOptions{});
  size_t evex = 0;
  for (int i = 0; i < 300'000; i++) {
    const Bytes bytes = any_encoding(random, 0x05, 0xc7);
    const GuestAddr pc = address_of(kPlacements[random() % kPlacements.size()]);
    const auto instruction = translator->decoder().decode(bytes, pc);
    if (!instruction || instruction->flow != Flow::Plain || instruction->is_lea64 || instruction->is_nop)
      continue;
    const auto guest = decode_fully(bytes);
    if (!guest) FAIL() << hex(bytes);
    ASSERT_EQ(instruction->rip_relative, (guest->instruction.attributes & ZYDIS_ATTRIB_IS_RELATIVE) != 0)
        << hex(bytes);
    if (!instruction->rip_relative) continue;

    const Translation& translation = **translator->translate({pc, EntryKind::Step1, bytes});
    const Row& row = translation.rows.at(0);
    const auto host = decode_fully(translation.hot.subspan(row.host_offset, row.length));
    if (!host) FAIL() << hex(bytes);
    ASSERT_EQ(without_address(*host), without_address(*guest)) << hex(bytes);
    ASSERT_TRUE(has_sound_address(*host, *guest, *instruction, row)) << hex(bytes);
    evex += guest->instruction.encoding == ZYDIS_INSTRUCTION_ENCODING_EVEX ? 1 : 0;
  }
  EXPECT_GT(evex, 500);
}

}  // namespace
}  // namespace skidless::engine::test
