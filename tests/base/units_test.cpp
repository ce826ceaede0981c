#include "base/units.h"

#include <gtest/gtest.h>

namespace skidless {
namespace {

static_assert(!std::is_convertible_v<GuestAddr, HostAddr> && !std::is_convertible_v<uint64_t, GuestAddr>);

TEST(Address, RoundsToPages) {
  EXPECT_EQ(GuestAddr{0x1fff}.page_down().raw, 0x1000U);
  EXPECT_EQ(GuestAddr{0x1001}.page_up().raw, 0x2000U);
  EXPECT_EQ(GuestAddr{0x1000}.page_up().raw, 0x1000U);
}

TEST(GuestRange, LeavesOutItsEnd) {
  const auto range = GuestRange::sized({10}, 10);
  EXPECT_TRUE(range.contains({10}));
  EXPECT_FALSE(range.contains({20}));
  EXPECT_TRUE(range.overlaps({{19}, {30}}));
  EXPECT_FALSE(range.overlaps({{20}, {30}}));
  EXPECT_FALSE(range.overlaps({{15}, {15}}));
  EXPECT_EQ(range.clipped_to({{15}, {30}}), (GuestRange{{15}, {20}}));
}

}  // namespace
}  // namespace skidless
