// RC_PARAMS="seed=7 max_success=10000" tries other cases, and more of them.
#pragma once

#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <cstdlib>
#include <sstream>

namespace skidless::test {

// Both ends are included.
inline uint64_t any_between(uint64_t min, uint64_t max) {
  return *rc::gen::resize(rc::kNominalSize, rc::gen::inRange(min, max + 1));
}

inline bool any_flag() { return any_between(0, 1) != 0; }

inline uint64_t any_word() {
  return *rc::gen::noShrink(rc::gen::resize(rc::kNominalSize, rc::gen::arbitrary<uint64_t>()));
}

inline testing::AssertionResult holds(void (*property)()) {
  setenv("RC_PARAMS", "seed=1 max_success=200", 0);
  const auto result =
      rc::detail::checkTestable(property, rc::detail::TestMetadata{}, rc::detail::configuration().testParams);
  std::ostringstream message;
  rc::detail::printResultMessage(result, message);
  return testing::AssertionResult(result.is<rc::detail::SuccessResult>()) << message.str();
}

}  // namespace skidless::test
