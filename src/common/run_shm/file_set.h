#pragma once

#include <array>
#include <atomic>
#include <cstdint>

namespace skidless::run_shm {

// A set of files in shared memory, which takes no lock and only grows. All zeros is empty. A file that
// finds no cell near its own is left out, which begins to happen at some thousands.
class FileSet {
 public:
  void add(uint64_t device, uint64_t inode) {
    const uint64_t key = key_of(device, inode);
    for (size_t i = 0; i < kMaxProbes; i++) {
      uint64_t found = 0;
      if (cell(key, i).compare_exchange_strong(found, key) || found == key) return;
    }
  }

  bool contains(uint64_t device, uint64_t inode) {
    const uint64_t key = key_of(device, inode);
    for (size_t i = 0; i < kMaxProbes && cell(key, i) != 0; i++) {
      if (cell(key, i) == key) return true;
    }
    return false;
  }

 private:
  static constexpr int kIndexBits = 13;
  static constexpr size_t kMaxProbes = 64;

  static uint64_t key_of(uint64_t device, uint64_t inode) {
    constexpr uint64_t kGoldenRatio = 0x9e37'79b9'7f4a'7c15;
    return (device * kGoldenRatio + inode) * kGoldenRatio | 1;
  }
  std::atomic<uint64_t>& cell(uint64_t key, size_t probe) {
    return cells_[((key >> (64 - kIndexBits)) + probe) % cells_.size()];
  }

  std::array<std::atomic<uint64_t>, size_t{1} << kIndexBits> cells_;
};

}  // namespace skidless::run_shm
