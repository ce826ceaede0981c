// CPU models, by the signature in CPUID.
#pragma once

#include "common/perf/cpu_model.h"

namespace skidless::perf {

inline constexpr CpuModel kHaswell{Vendor::Intel, 0x306c3};
inline constexpr CpuModel kSkylake{Vendor::Intel, 0x50654};
inline constexpr CpuModel kIceLake{Vendor::Intel, 0x606a6};
inline constexpr CpuModel kSapphireRapids{Vendor::Intel, 0x806f8};
inline constexpr CpuModel kSierraForest{Vendor::Intel, 0xa06f3};
inline constexpr CpuModel kLunarLake{Vendor::Intel, 0xb06d1};
inline constexpr CpuModel kPantherLake{Vendor::Intel, 0xc06c2};
inline constexpr CpuModel kUnknownIntel{Vendor::Intel, 0xf06f0};
inline constexpr CpuModel kExcavator{Vendor::Amd, 0x660f01};
inline constexpr CpuModel kZen2{Vendor::Amd, 0x830f10};
inline constexpr CpuModel kZen3{Vendor::Amd, 0xa00f11};
inline constexpr CpuModel kZen4{Vendor::Amd, 0xa10f11};
inline constexpr CpuModel kZen5{Vendor::Amd, 0xb00f21};

}  // namespace skidless::perf
