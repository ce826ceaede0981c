#include "base/number.h"

#include <gtest/gtest.h>

#include <cstdint>

namespace skidless {
namespace {

TEST(ParseNumber, TakesOnlyAWholeTextThatFits) {
  EXPECT_EQ(parse_number<uint16_t>("65535"), 65535);
  EXPECT_EQ(parse_number<int>("-7"), -7);
  for (const char* text : {"", "65536", "-1", "+1", " 1", "1 ", "1x", "0x1", "1.0"})
    EXPECT_EQ(parse_number<uint16_t>(text), std::nullopt) << text;
}

}  // namespace
}  // namespace skidless
