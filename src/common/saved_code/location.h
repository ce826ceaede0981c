#pragma once

#include <linux/limits.h>

#include <array>
#include <cstdint>

namespace skidless::saved_code {

// Where a run keeps its saved translations. The front end finds the directory, and every process opens it
// anew.
struct Location {
  std::array<char, PATH_MAX> path{};  // empty if they are off
  // After a chroot, the path may lead elsewhere.
  uint64_t inode = 0;
  uint64_t max_bytes = 0;
  bool read_only = false;
  // Stamps of the entries whose checksums some process of the run has found right. All of them share this.
  mutable std::array<uint64_t, 1024> checked{};
  // How often a process of the run has saved.
  mutable uint64_t saves = 0;

  bool is_on() const { return path[0] != '\0'; }
};

}  // namespace skidless::saved_code
