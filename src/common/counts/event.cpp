#include "common/counts/event.h"

namespace skidless::counts {
namespace {

constexpr std::array<EventInfo, kEventCount> kEvents{{
    {Event::Instructions,
     "instructions",
     {},
     "User-mode instructions retired. A rep string instruction counts once; one that faults, not at all."},
    {Event::Branches,
     "branches",
     {"branch-instructions"},
     "Jumps, conditional jumps, calls and returns, taken or not."},
    {Event::ConditionalBranches, "conditional-branches", {}, "jcc, jrcxz and loop, taken or not."},
    {Event::TakenBranches,
     "taken-branches",
     {},
     "Jumps, calls, returns, and conditional branches whose condition held."},
    {Event::Calls, "calls", {}, "call instructions, direct and indirect."},
    {Event::Returns, "returns", {}, "ret instructions."},
    {Event::Loads,
     "loads",
     {"L1-dcache-loads", "mem-loads"},
     "Instructions that read memory, pop and ret among them."},
    {Event::Stores,
     "stores",
     {"L1-dcache-stores", "mem-stores"},
     "Instructions that write memory, push and call among them."},
    {Event::Syscalls, "syscalls", {"raw_syscalls:sys_enter"}, "System calls made. vDSO calls are none."},
    {Event::Cycles,
     "cycles",
     {"cpu-cycles"},
     "A model, not a measurement: a fixed cost for each kind of instruction.",
     true},
}};

}  // namespace

std::span<const EventInfo> all_events() { return kEvents; }

const EventInfo& info(Event event) { return kEvents[static_cast<size_t>(event)]; }

}  // namespace skidless::counts
