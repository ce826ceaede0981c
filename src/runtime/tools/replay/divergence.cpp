#include "runtime/tools/replay/divergence.h"

#include <fmt/core.h>

#include "common/trace/event_text.h"

namespace skidless::replay {
namespace {

constexpr const char* kRemedy =
    "see the warnings in `skidless trace info`; to replay on another CPU, record with --cpu portable";

std::string describe(std::string_view what, uint64_t instructions, GuestAddr pc, uint32_t hash) {
  return fmt::format("{} after {} instructions at pc {:#x} with register hash {:08x}", what, instructions,
                     pc.raw, hash);
}

std::string describe(const trace::Event& event) {
  const std::string name = trace::name_of(event);
  return fmt::format("{}{}{}", trace::cause_name(event.cause), name.empty() ? "" : " ", name);
}

std::string describe(const engine::Stop& stop, const x86::Registers& registers) {
  if (stop.reason == engine::Stop::Reason::Fault)
    return describe({.cause = trace::Cause::Fault, .detail = static_cast<uint32_t>(stop.fault.signal)});
  if (stop.reason != engine::Stop::Reason::Trap) return "running";
  if (stop.trap.kind != x86::TrapKind::Syscall) return "an instruction with an outside result";
  return describe(
      {.cause = trace::Cause::Syscall, .detail = static_cast<uint32_t>(registers[x86::Reg::Rax])});
}

}  // namespace

Error divergence(trace::Position position, const trace::Event& expected, const ReplayTask& task,
                 const engine::Stop& stop) {
  const engine::Cpu& cpu = task.thread->cpu;
  const x86::Registers& registers = cpu.registers;
  const uint64_t before = task.at_last_event - task.at_start;
  return {
      .what = fmt::format("the replay diverges at position {}, in thread {}", position.text(), expected.tid),
      .cause = fmt::format(
          "expected {}; actual: {}",
          describe(describe(expected), before + expected.instructions, expected.pc, expected.register_hash),
          describe(describe(stop, registers), cpu.retired() - task.at_start, registers.pc,
                   trace::register_hash(registers.general, registers.fs_base))),
      .remedy = kRemedy};
}

Error divergence_in_output(trace::Position position, const trace::Print& expected, uint32_t actual_hash) {
  return {
      .what = fmt::format("the replay diverges at position {}, in what the program prints", position.text()),
      .cause = fmt::format("expected {} bytes at {:#x} with hash {:08x}; actual: hash {:08x}",
                           expected.range.size(), expected.range.start.raw, expected.hash, actual_hash),
      .remedy = kRemedy};
}

}  // namespace skidless::replay
