#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/mapping.h"
#include "base/units.h"

namespace skidless {
namespace {

bool is_open(int fd) { return fcntl(fd, F_GETFD) >= 0; }
bool is_mapped(void* page) { return msync(page, kPageSize, MS_ASYNC) == 0; }
Fd new_file() { return Fd(memfd_create("test", 0)); }

// Far from anything that the kernel hands out by itself.
constexpr uint64_t kFreeAddress = 0x2000'0000'0000;

TEST(Sys, ReturnsTheErrnoAndLeavesLibcsAlone) {
  errno = 0;
  const long result = sys::call(SYS_close, -1);
  EXPECT_EQ(errno, 0);
  EXPECT_EQ(result, -EBADF);
  EXPECT_TRUE(sys::failed(result));
  EXPECT_FALSE(sys::failed(-4096));
  EXPECT_FALSE(Fd(result));
}

TEST(Fd, ClosesWithItsLastOwner) {
  Fd last;
  {
    Fd first = new_file();
    last = std::move(first);
  }
  const int number = last.get();
  EXPECT_TRUE(is_open(number));
  last = Fd();
  EXPECT_FALSE(is_open(number));
}

TEST(Fd, StaysOpenOnceReleased) { EXPECT_EQ(close(new_file().release()), 0); }

TEST(Mapping, UnmapsWithItsLastOwner) {
  Mapping last = std::move(*Mapping::anonymous(kPageSize));
  std::byte* const page = last.data();
  EXPECT_TRUE(is_mapped(page));
  last = Mapping();
  EXPECT_FALSE(is_mapped(page));
}

TEST(Mapping, SharesAFileFromAnOffset) {
  const Fd file = new_file();
  ASSERT_EQ(ftruncate(file.get(), 2 * kPageSize), 0);
  const auto whole = Mapping::shared(file.get(), 0, 2 * kPageSize);
  const auto second_page = Mapping::shared(file.get(), kPageSize, kPageSize);
  ASSERT_TRUE(whole && second_page);
  second_page->data()[0] = std::byte{9};
  EXPECT_EQ(whole->data()[kPageSize], std::byte{9});
}

TEST(Mapping, SaysWhyItFailed) {
  const auto mapping = Mapping::anonymous(size_t{1} << 60);
  ASSERT_FALSE(mapping);
  EXPECT_EQ(mapping.error().cause, describe_errno(ENOMEM));
}

TEST(Arena, MapsOnlyAsItFillsAndStopsAtItsCapacity) {
  Arena arena(kFreeAddress, 2 * kHugePageSize, PROT_READ | PROT_WRITE);
  EXPECT_FALSE(is_mapped(arena.data()));
  ASSERT_TRUE(arena.make_room(100));
  EXPECT_EQ(arena.take(100), arena.data());
  EXPECT_FALSE(is_mapped(arena.data() + kHugePageSize));
  ASSERT_TRUE(arena.make_room(kHugePageSize));
  EXPECT_EQ(arena.take(kHugePageSize), arena.data() + 100);
  EXPECT_TRUE(is_mapped(arena.data() + kHugePageSize));

  EXPECT_FALSE(arena.make_room(kHugePageSize));
  arena.rewind();
  EXPECT_TRUE(arena.make_room(2 * kHugePageSize));
}

TEST(Arena, NeverMapsOverAnotherOwnersMemory) {
  Arena first(kFreeAddress, kPageSize, PROT_READ);
  ASSERT_TRUE(first.make_room(1));
  EXPECT_FALSE(Arena(kFreeAddress, kPageSize, PROT_READ).make_room(1));
  EXPECT_TRUE(is_mapped(first.data()));
}

}  // namespace
}  // namespace skidless
