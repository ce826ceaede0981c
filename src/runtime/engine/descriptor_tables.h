// The instructions that show a program the kernel's descriptor tables, which differ from core to core.
#pragma once

#include "runtime/engine/cpu.h"

namespace skidless::engine {

// Performs the sgdt, sidt, sldt, str or smsw at pc, with the fixed results that Linux gives where the CPU has
// UMIP.
Performed store_system_register(Cpu& cpu);

// Performs the lsl at pc. Linux keeps the numbers of the core and the node in one segment's limit.
Performed load_segment_limit(Cpu& cpu, uint32_t core_and_node);

}  // namespace skidless::engine
