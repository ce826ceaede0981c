#pragma once

#include <chrono>
#include <cstdint>

namespace skidless::inspect {

// A process answers at least this often, so that the front end can interrupt it, or keep a checkpoint.
class Slice {
 public:
  // Run no more than this between two looks at the clock.
  static constexpr uint64_t kInstructions = uint64_t{1} << 20;

  bool is_over() const { return std::chrono::steady_clock::now() >= end_; }

 private:
  std::chrono::steady_clock::time_point end_ =
      std::chrono::steady_clock::now() + std::chrono::milliseconds(8);
};

}  // namespace skidless::inspect
