// /proc/cpuinfo, in agreement with what cpuid tells the guest.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "common/cpuid/cpuid.h"

namespace skidless::guest {

struct Thread;

// Rewrites the vendor, model and flags in `text`, which has the form of that file.
std::string cpu_info_as_shown(Thread& thread, std::string_view text);

using CpuidFunction = std::function<x86::CpuidResult(uint32_t leaf, uint32_t subleaf)>;

// The feature bits that are set, under the names and in the order of /proc/cpuinfo.
std::vector<std::string_view> cpu_flags(const CpuidFunction& cpuid);

}  // namespace skidless::guest
