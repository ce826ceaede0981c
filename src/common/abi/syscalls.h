// What skidless knows of each system call's arguments.
#pragma once

#include <cstdint>
#include <optional>

namespace skidless::abi {

// Newer than Debian 12's headers.
inline constexpr int kMadvGuardInstall = 102;
inline constexpr long kSysFchmodat2 = 452;
inline constexpr long kSysMapShadowStack = 453;
inline constexpr long kSysMseal = 462;
inline constexpr int kAtExecveCheck = 0x10000;

inline constexpr long kX32SyscallBit = 0x4000'0000;

// Bit i is set if argument i is a descriptor.
uint8_t descriptor_arguments(long number);

// The x86-64 call that takes the same arguments as this one of `int $0x80`.
std::optional<long> from_i386(long number);

}  // namespace skidless::abi
