#include "runtime/tools/inspect/heap/heap_log.h"

#include <algorithm>

namespace skidless::inspect {
namespace {

//     mov  %gs:cursor, %r11
//     movl $function, (%r11)
//     mov  %rsp, 8(%r11)
//     mov  first, 16(%r11)
//     mov  %rsi, 24(%r11)
//     lea  32(%r11), %r11
//     mov  %r11, %gs:cursor
void emit_heap_entry(const engine::Site& site, uint32_t function, x86::Reg first) {
  using engine::kCounterReg;
  using x86::Memory;
  site.out.hold(engine::Holder::Temporary);
  auto& code = site.out.hot();
  code.mov(kCounterReg, site.trace_cursor);
  code.mov32(Memory{kCounterReg}, function);
  code.mov(Memory{kCounterReg, offsetof(HeapLog::Entry, sp)}, x86::Reg::Rsp);
  code.mov(Memory{kCounterReg, offsetof(HeapLog::Entry, values)}, first);
  code.mov(Memory{kCounterReg, offsetof(HeapLog::Entry, values) + sizeof(uint64_t)}, x86::Reg::Rsi);
  code.lea(kCounterReg, {kCounterReg, sizeof(HeapLog::Entry)});
  code.mov(site.trace_cursor, kCounterReg);
}

}  // namespace

HeapLog& HeapLog::the_one() {
  static HeapLog log;
  return log;
}

void HeapLog::emit_before(const engine::Site& site, const engine::Instruction& instruction) {
  if (const auto found = functions.find(instruction.pc); found != functions.end())
    emit_heap_entry(site, found->second, x86::Reg::Rdi);
  if (instruction.flow == x86::Flow::Return &&
      std::ranges::any_of(files, [&](GuestRange range) { return range.contains(instruction.pc); }))
    emit_heap_entry(site, kReturn, x86::Reg::Rax);
}

void HeapLog::read(std::span<uint64_t> trace, const x86::Registers& /*registers*/, bool /*faulted*/) {
  if (listener) listener({reinterpret_cast<const Entry*>(trace.data()), trace.size_bytes() / sizeof(Entry)});
}

}  // namespace skidless::inspect
