// The runtime's one real signal handler.
#pragma once

#include <span>

#include "common/abi/signal.h"

namespace skidless::guest {

struct Thread;

// With AMX, a frame takes 11 KiB.
inline constexpr size_t kSignalStackSize = 64 * 1024;

// Signals that reach the calling host thread are `thread`'s from now on, and are caught on `stack`.
void catch_signals_for(Thread& thread, std::span<std::byte, kSignalStackSize> stack);

// For a host thread that runs several: from now on they are `thread`'s.
void hand_signals_to(Thread& thread, std::span<std::byte, kSignalStackSize> stack);

// Whether an instruction has raised it, given the registers that it has found.
bool is_exception(const siginfo_t& info, uint64_t rip, uint64_t rcx);

// Whether the signal's default action ends the process, and the runtime performs that itself.
bool is_caught_to_die(const Thread& thread, int signal);

// What the kernel is told when the guest asks for `action`.
abi::Sigaction host_action(const Thread& thread, int signal, const abi::Sigaction& action);

}  // namespace skidless::guest
