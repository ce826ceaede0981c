#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "common/cpuid/cpuid.h"

namespace skidless::guest {

using CpuidFunction = std::function<x86::CpuidResult(uint32_t leaf, uint32_t subleaf)>;

// The feature bits that are set, under the names and in the order of /proc/cpuinfo.
std::vector<std::string_view> cpu_flags(const CpuidFunction& cpuid);

}  // namespace skidless::guest
