#pragma once

#include <cstdint>
#include <string>

#include "frontend/compare/saved_report.h"

namespace skidless::compare {

// How much a count may grow. It is kept in decimal, so a count that is just at it is within it.
class Threshold {
 public:
  // Takes "0.5%", "0,5%" and "0.5 %".
  static Result<Threshold> parse(std::string_view text);

  bool is_passed_by(Amount before, Amount after) const;
  double percent() const { return static_cast<double>(billionths_of_percent_) / 1e9; }
  std::string text() const;

 private:
  uint64_t billionths_of_percent_ = 0;
};

}  // namespace skidless::compare
