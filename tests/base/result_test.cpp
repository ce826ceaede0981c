#include "base/result.h"

#include <gtest/gtest.h>

#include <memory>

#include "base/fatal.h"

namespace skidless {
namespace {

TEST(Result, HoldsAValueThatCannotBeCopied) {
  const Result<std::unique_ptr<int>> result = std::make_unique<int>(7);
  ASSERT_TRUE(result);
  EXPECT_EQ(**result, 7);
}

TEST(Result, HoldsAnError) {
  const Result<> result = Error{.what = "no"};
  ASSERT_FALSE(result);
  EXPECT_EQ(result.error().what, "no");
  EXPECT_TRUE(Result<>{});
}

TEST(Error, GivesFactCauseAndRemedy) {
  EXPECT_EQ((Error{"a", "b", "c"}.message()), "skidless: a\n  cause:  b\n  remedy: c\n");
  EXPECT_EQ((Error{.what = "a\nb"}.message()), "skidless: a\\x0ab\n");
}

TEST(Error, EndsTheProcessWithItsStatus) {
  EXPECT_EXIT(exit_with({.what = "gone", .exit_status = 127}), testing::ExitedWithCode(127),
              "skidless: gone");
  EXPECT_EXIT(internal_error("bug"), testing::ExitedWithCode(125), "internal error: bug");
}

TEST(DescribeErrno, TakesEitherSign) {
  EXPECT_EQ(describe_errno(ENOENT), "No such file or directory");
  EXPECT_EQ(describe_errno(-ENOENT), "No such file or directory");
  EXPECT_EQ(describe_errno(4000), "error 4000");
}

TEST(Printable, KeepsWellFormedText) { EXPECT_EQ(printable("a é € 😀"), "a é € 😀"); }

TEST(Printable, EscapesControlCharacters) {
  EXPECT_EQ(printable("\x1b[2J\x7f"), R"(\x1b[2J\x7f)");
  EXPECT_EQ(printable("\xc2\x9b"), R"(\xc2\x9b)");
}

TEST(Printable, EscapesInvalidUtf8) {
  EXPECT_EQ(printable("\xe2\x82"), R"(\xe2\x82)");                  // cut short
  EXPECT_EQ(printable("\xe0\x80\xaf"), R"(\xe0\x80\xaf)");          // overlong
  EXPECT_EQ(printable("\xed\xa0\x80"), R"(\xed\xa0\x80)");          // a surrogate
  EXPECT_EQ(printable("\xf4\x90\x80\x80"), R"(\xf4\x90\x80\x80)");  // past the last code point
}

}  // namespace
}  // namespace skidless
