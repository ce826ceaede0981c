#pragma once

#include "x86/registers.h"

namespace skidless::x86 {

struct DataAddresses {
  GuestAddr loaded;  // 0 for none, and for a gather
  GuestAddr stored;
};

// Where the instruction at pc is about to read and write first.
DataAddresses data_addresses(const Registers& registers);

}  // namespace skidless::x86
