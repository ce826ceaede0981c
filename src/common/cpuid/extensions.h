// Instruction-set extensions by name, as /proc/cpuinfo spells them. A recording lists those that its
// program was shown, so that a machine that lacks some can say which. Nothing here needs Zydis.
#pragma once

#include <span>
#include <string>
#include <vector>

namespace skidless::x86 {

std::vector<std::string> shown_extensions(bool portable_cpu);

// Those of `names` that this machine lacks, or that skidless does not know.
std::vector<std::string> missing_extensions(std::span<const std::string> names);

}  // namespace skidless::x86
