// A sparse file can be far larger than any trace, so its holes are neither stored nor read.
#include <linux/magic.h>
#include <sys/statfs.h>
#include <unistd.h>

#include "base/sys.h"
#include "runtime/tools/record/mapped_files.h"

namespace skidless::record {
namespace {

constexpr uint64_t kMinFileSize = 16 * kMiB;
// Each piece between two holes is a mapping in the replay.
constexpr uint64_t kMaxHoles = 4096;

}  // namespace

std::vector<GuestRange> holes_in_file(int fd, GuestRange range, uint64_t offset, uint64_t min_size) {
  // Another descriptor would have a position of its own, but closing it drops the program's record locks.
  const long position = sys::call(SYS_lseek, fd, 0, SEEK_CUR);
  const uint64_t end = offset + range.size();
  std::vector<GuestRange> holes;
  for (uint64_t at = offset; at < end;) {
    const long hole = sys::call(SYS_lseek, fd, at, SEEK_HOLE);
    const long data = hole < 0 ? hole : sys::call(SYS_lseek, fd, hole, SEEK_DATA);
    if (hole < 0 || (data < 0 && data != -ENXIO)) break;
    at = data < 0 ? end : std::min<uint64_t>(data, end);
    const GuestRange pages{(range.start + (hole - offset)).page_up(),
                           (range.start + (at - offset)).page_down()};
    if (!pages.empty() && pages.size() >= min_size) holes.push_back(pages);
  }
  sys::call(SYS_lseek, fd, position, SEEK_SET);
  return holes;
}

std::vector<GuestRange> holes_worth_a_piece(int fd, const struct stat& status, GuestRange range,
                                            uint64_t offset) {
  const auto size = static_cast<uint64_t>(status.st_size);
  if (size < kMinFileSize || static_cast<uint64_t>(status.st_blocks) * S_BLKSIZE > size / 2) return {};
  return holes_in_file(fd, range, offset, std::max(kMiB, range.size() / kMaxHoles));
}

bool is_in_memory(int fd) {
  struct statfs status {};
  return sys::call(SYS_fstatfs, fd, &status) == 0 && status.f_type == TMPFS_MAGIC;
}

}  // namespace skidless::record
