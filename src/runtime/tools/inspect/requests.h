// What the debugger can ask of a replay, besides running it.
#pragma once

#include <optional>
#include <string_view>

#include "common/replay_rpc/messages.h"
#include "runtime/engine/cpu.h"
#include "runtime/guest/thread.h"
#include "runtime/tools/inspect/inquiry.h"
#include "runtime/tools/inspect/points.h"
#include "runtime/tools/replay/player.h"
#include "runtime/x86/registers.h"

namespace skidless::inspect {

// The value of one of gdb's agent expressions. Nothing if it is malformed, endless or beyond us, or
// reads memory that is not there.
std::optional<uint64_t> evaluate(std::string_view bytecode, const x86::Registers& registers);

// The points are set already.
replay_rpc::Ran run_diversion(guest::Thread& thread, const Points& points, bool steps);

// `number` is a replay_rpc::General.
uint64_t general_register(const x86::Registers& registers, size_t number);

replay_rpc::Registers registers_of(const engine::Cpu& cpu);
// False if the CPU could not hold them.
bool set_registers(engine::Cpu& cpu, const replay_rpc::Registers& wanted);

replay_rpc::Moment moment_of(const replay::Player& player, replay_rpc::LogicalTime time);

// Does what a replay_rpc::Run asks, and moves `time` along. The points are set already.
Result<replay_rpc::Ran> search(replay::Player& player, Points& points, Inquiry& inquiry,
                               replay_rpc::LogicalTime& time, const replay_rpc::Run& run);

}  // namespace skidless::inspect
