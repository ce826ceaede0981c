#include "runtime/guest/memory/range_map.h"

#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <array>

namespace skidless::guest {
namespace {

constexpr uint64_t kSize = 64;
// By address; 0 is free.
using Model = std::array<int, kSize>;

GuestRange any_range() {
  const uint64_t start = *rc::gen::resize(100, rc::gen::inRange<uint64_t>(1, kSize));
  return {{start}, {*rc::gen::inRange<uint64_t>(start + 1, kSize + 1)}};
}

uint64_t highest_gap(const Model& model, GuestRange window, uint64_t size, uint64_t alignment) {
  for (uint64_t at = window.end.raw; at >= window.start.raw; at--) {
    if (at % alignment != 0 || at + size > window.end.raw) continue;
    if (std::all_of(&model[at], &model[at] + size, [](int value) { return value == 0; })) return at;
  }
  return 0;
}

void agrees_with_an_array() {
  RangeMap<int> map;
  Model model{};
  for (int step = 0; step < 20; step++) {
    const GuestRange range = any_range();
    const int value = *rc::gen::element(0, 1, 2);
    value == 0 ? map.erase(range) : map.set(range, value);
    std::fill(model.begin() + range.start.raw, model.begin() + range.end.raw, value);

    Model seen{};
    for (const auto& entry : map.within({{0}, {kSize}})) {
      RC_ASSERT(seen[entry.range.start.raw - 1] != entry.value);
      std::fill(seen.begin() + entry.range.start.raw, seen.begin() + entry.range.end.raw, entry.value);
    }
    RC_ASSERT(seen == model);
    const GuestRange window = any_range();
    const uint64_t size = *rc::gen::element<uint64_t>(1, 2, 5);
    const uint64_t alignment = *rc::gen::element<uint64_t>(1, 4);
    RC_ASSERT(map.highest_gap(window, size, alignment).raw == highest_gap(model, window, size, alignment));
  }
}

TEST(RangeMap, AgreesWithAnArray) {
  const auto result = rc::detail::checkTestable(agrees_with_an_array, rc::detail::TestMetadata{},
                                                rc::detail::TestParams{.seed = 1});
  EXPECT_TRUE(result.is<rc::detail::SuccessResult>());
}

}  // namespace
}  // namespace skidless::guest
