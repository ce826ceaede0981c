// Each examination has two halves: `measure_*` talks to the PMU, and `judge` only looks at numbers.
#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "base/result.h"

namespace skidless::doctor {

enum class Verdict : uint8_t {
  Ok,
  Warning,      // a trait of the machine that some tools cannot live with
  Affected,     // by a kernel regression
  Unavailable,  // the question could not be answered
};

struct Finding {
  Verdict verdict = Verdict::Unavailable;
  std::string evidence;
  std::string remedy;  // empty if there is nothing to do
  std::vector<std::pair<std::string, uint64_t>> figures;
};

// Why something could not be measured.
struct Obstacle {
  std::string what;
  std::string remedy;
  int error = 0;  // the errno, if a system call failed
};

template <typename T>
using Measured = Result<T, Obstacle>;

inline Finding unavailable(const Obstacle& obstacle) {
  return {.verdict = Verdict::Unavailable, .evidence = obstacle.what, .remedy = obstacle.remedy};
}

}  // namespace skidless::doctor
