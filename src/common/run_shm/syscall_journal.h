// The system calls of a hermetic run, in the order in which they returned. Two journals show where two runs
// parted.
#pragma once

#include <array>
#include <cstdint>

#include "common/run_shm/run_shm.h"

namespace skidless::run_shm {

struct SyscallJournal {
  struct Entry {
    int number;
    int thread;
    uint64_t instructions;  // that the thread had retired
    long result;
    uint64_t output_hash;
    std::array<char, 16> program;
    std::array<char, 80> subject;  // the end of a path
  };

  uint64_t size;
  // Later calls are not noted.
  std::array<Entry, Hermetic::kJournalSize / sizeof(Entry) - 1> entries;
};

}  // namespace skidless::run_shm
