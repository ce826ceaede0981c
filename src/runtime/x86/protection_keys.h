// PKRU, the register that says which protection keys a thread may read and write. It stays the guest's while
// the runtime runs, so that system calls obey it. All of this needs a CPU with protection keys.
#pragma once

#include <cstdint>

#include "base/non_copyable.h"

namespace skidless::x86 {

inline uint32_t read_pkru() {
  uint32_t value = 0;
  asm volatile("rdpkru" : "=a"(value) : "c"(0) : "edx");
  return value;
}

inline void write_pkru(uint32_t value) { asm volatile("wrpkru" : : "a"(value), "c"(0), "d"(0) : "memory"); }

// Keys do not stop execution, so for a scope they do not stop reads of code. Writes stay as they were.
class KeysOpenForReading : NonCopyable {
 public:
  KeysOpenForReading() : rights_(read_pkru()) {
    constexpr uint32_t kAccessDisabled = 0x5555'5555;
    write_pkru((rights_ & ~kAccessDisabled) | (rights_ & kAccessDisabled) << 1);
  }
  ~KeysOpenForReading() { write_pkru(rights_); }

 private:
  uint32_t rights_;
};

}  // namespace skidless::x86
