// Instructions that the runtime performs for the guest, since the real ones would show the host.
#pragma once

#include "runtime/engine/cpu.h"

namespace skidless::engine {

// Performs the sgdt, sidt, sldt, str or smsw at pc, with the fixed results that Linux gives where the CPU has
// UMIP.
Performed store_system_register(Cpu& cpu);

// Performs the lsl at pc. Linux keeps the numbers of the core and the node in one segment's limit.
Performed load_segment_limit(Cpu& cpu, uint32_t core_and_node);

// Turns the host's XSAVE image into the portable CPU's.
void make_portable(std::span<std::byte> image);

// Performs the fxsave or xsave at pc.
Performed save_portable_state(const Trap& trap, Cpu& cpu);
// Performs the xrstor at pc. The host's could touch the bytes of its own further components.
Performed restore_portable_state(Cpu& cpu);

}  // namespace skidless::engine
