#pragma once

#include <cstddef>
#include <vector>

#include "base/mapping.h"

namespace skidless::abi {

// Memory for the length of one system call. Only the pages that the kernel fills are ever touched.
class Scratch {
 public:
  // Null if memory is short. `alignment` is at most a page.
  std::byte* take(size_t size, size_t alignment = alignof(std::max_align_t));
  // A page that faults follows it.
  std::byte* take_before_fault(size_t size);
  void give_back_all();

 private:
  Mapping kept_;
  size_t used_ = 0;
  std::vector<Mapping> big_;
};

}  // namespace skidless::abi
