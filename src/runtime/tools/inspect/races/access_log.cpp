#include "runtime/tools/inspect/races/access_log.h"
#include "base/text.h"

namespace skidless::inspect {
namespace {

constexpr uint32_t kWidestAccess = 64;

// They use plain loads and stores for atomic ones, and keep their own house.
bool is_system_library(std::string_view path) {
  const std::string_view name = base_name(path);
  constexpr std::array kStarts{"ld-", "libc.so", "libc-", "libpthread", "libgcc_s", "libstdc++", "libc++"};
  return std::ranges::any_of(kStarts, [&](const char* start) { return name.starts_with(start); });
}

// Its operand covers more than it touches.
bool is_masked(std::span<const uint8_t> bytes) { return bytes[0] == 0x62 && (bytes[3] & 7) != 0; }

}  // namespace

std::vector<x86::MemoryOperand> AccessLog::logged(std::vector<x86::MemoryOperand> operands) {
  std::erase_if(operands, [](const x86::MemoryOperand& operand) {
    const bool is_push_or_pop = operand.base == x86::Reg::Rsp && operand.index == x86::Reg::None &&
                                operand.size == 8 &&
                                (operand.displacement == 0 || operand.displacement == -8ULL);
    return !engine::Site::can_address(operand) || operand.segment != x86::MemoryOperand::Segment::None ||
           operand.is_hint || operand.size > kWidestAccess || is_push_or_pop;
  });
  operands.resize(std::min<size_t>(operands.size(), kPerInstruction));
  return operands;
}

bool AccessLog::is_at(const LoggedAccess& access, GuestAddr pc) const {
  const auto found = sites_.find(pc.raw);
  return found != sites_.end() && found->second == access.site;
}

uint16_t AccessLog::flags_of(const engine::Instruction& instruction,
                             const x86::MemoryOperand& operand) const {
  uint16_t flags = (operand.reads ? LoggedAccess::kReads : 0) | (operand.writes ? LoggedAccess::kWrites : 0);
  const std::string_view path = files_.path_at(instruction.pc);
  if (replay_rpc::is_own_code(path)) flags |= LoggedAccess::kIsOwn;
  if (!is_system_library(path) && !is_masked(instruction.encoding()))
    return flags | (instruction.is_atomic ? LoggedAccess::kIsAtomic : 0);
  // A count of its own, such as that of the threads, would order each thread after all that have ended.
  constexpr uint8_t kCmpxchg = 0xb1;
  constexpr uint8_t kXchg = 0x87;
  const bool is_statistic =
      operand.is_constant() && instruction.opcode != kCmpxchg && instruction.opcode != kXchg;
  return flags | LoggedAccess::kIsLibrarys |
         (instruction.is_atomic && !is_statistic ? LoggedAccess::kIsAtomic : 0);
}

//     mov  %rcx, %gs:spill
//     lea  operand, %rcx
//     mov  %gs:cursor, %r11
//     mov  %rcx, (%r11)
//     movl $site, 8(%r11)
//     movl $size_and_flags, 12(%r11)
//     lea  16(%r11), %r11
//     mov  %r11, %gs:cursor
//     mov  %gs:spill, %rcx
// A constant address takes two more movl, and no %rcx.
void AccessLog::emit_before(const engine::Site& site, const engine::Instruction& instruction) {
  using engine::kCounterReg;
  using x86::Memory;
  if (instruction.flow == x86::Flow::Trap) return;
  for (const x86::MemoryOperand& operand :
       logged(x86::memory_operands(instruction.encoding(), instruction.pc))) {
    if (!operand.is_constant()) site.address_to_rcx(operand, operand.short_address);
    site.out.hold(engine::Holder::Temporary);
    auto& code = site.out.hot();
    code.mov(kCounterReg, site.trace_cursor);
    if (const uint64_t address = operand.range({}).start.raw; operand.is_constant()) {
      code.mov32(Memory{kCounterReg}, static_cast<uint32_t>(address));
      code.mov32(Memory{kCounterReg, 4}, static_cast<uint32_t>(address >> 32));
    } else {
      code.mov(Memory{kCounterReg}, x86::Reg::Rcx);
    }
    code.mov32(Memory{kCounterReg, offsetof(LoggedAccess, site)},
               sites_.try_emplace(instruction.pc.raw, static_cast<uint32_t>(sites_.size())).first->second);
    code.mov32(Memory{kCounterReg, offsetof(LoggedAccess, size)},
               operand.size | uint32_t{flags_of(instruction, operand)} << 16);
    code.lea(kCounterReg, {kCounterReg, sizeof(LoggedAccess)});
    code.mov(site.trace_cursor, kCounterReg);
    if (!operand.is_constant()) site.out.restore(x86::Reg::Rcx);
  }
}

}  // namespace skidless::inspect
