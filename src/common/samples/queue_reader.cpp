#include "common/samples/queue_reader.h"

#include <fcntl.h>
#include <linux/futex.h>

#include <algorithm>
#include <cstring>
#include <ctime>

namespace skidless::samples {
namespace {

constexpr uint32_t kLanesPerMapping = 32;
// Far more than the deepest stack takes.
constexpr uint64_t kLargestMessage = kGiB;

}  // namespace

Result<LaneReader> LaneReader::open(const counts::Ledger& ledger, int ledger_fd, const Settings& settings) {
  auto mapping = Mapping::shared(ledger_fd, ledger.profile_memory_offset(), kPageSize);
  if (!mapping) return mapping.error();
  // See LaneWriter::wait_for_reader.
  const flock lock{.l_type = F_WRLCK};
  if (const long error = sys::call(SYS_fcntl, ledger_fd, F_SETLK, &lock); error < 0) {
    return Error{.what = "cannot lock the shared memory for the samples",
                 .cause = describe_errno(error),
                 .remedy = "allow file locks"};
  }
  LaneReader reader(ledger_fd, ledger.profile_memory_offset(), ring_size_for(settings), std::move(*mapping));
  reader.exchange().settings = settings;
  reader.exchange().ring_size = reader.ring_size_;
  return reader;
}

void LaneReader::wait() const {
  constexpr timespec kInterval{.tv_nsec = 50'000'000};
  sys::call(SYS_futex, &exchange().doorbell, FUTEX_WAIT, 0, &kInterval);
  exchange().doorbell = 0;
}

void LaneReader::ring() const {
  exchange().doorbell = 1;
  sys::call(SYS_futex, &exchange().doorbell, FUTEX_WAKE, 1);
}

void LaneReader::close() const { exchange().closed = true; }

void LaneReader::map_new_lanes() {
  const uint64_t lane_size = kPageSize + ring_size_;
  while (lanes_.size() < std::min(exchange().lanes_in_use.load(), kMostLanes)) {
    const size_t in_group = lanes_.size() % kLanesPerMapping;
    if (in_group == 0) {
      auto group = Mapping::shared(ledger_fd_, offset_ + lane_offset(ring_size_, lanes_.size()),
                                   kLanesPerMapping * lane_size);
      if (!group) {
        // Its writers would wait for ever.
        has_lost_messages_ = true;
        return close();
      }
      lane_groups_.push_back(std::move(*group));
    }
    lanes_.push_back({lane_groups_.back().data() + in_group * lane_size});
  }
}

void LaneReader::empty_ring(Lane& lane) const {
  auto& head = *reinterpret_cast<LaneHead*>(lane.memory);
  const uint32_t written = head.written.load(std::memory_order_acquire);
  const uint32_t read = head.read.load(std::memory_order_relaxed);
  lane.unread.erase(lane.unread.begin(),
                    lane.unread.begin() + static_cast<ptrdiff_t>(std::exchange(lane.taken, 0)));
  if (written == read) return lane.unread.shrink_to_fit();
  const std::byte* ring = lane.memory + kPageSize;
  const uint32_t at = read & (ring_size_ - 1);
  const uint32_t size = std::min(written - read, ring_size_);
  const uint32_t before_end = std::min(size, ring_size_ - at);
  lane.unread.insert(lane.unread.end(), ring + at, ring + at + before_end);
  lane.unread.insert(lane.unread.end(), ring, ring + size - before_end);
  head.read = written;
  if (head.writer_waits.exchange(false)) sys::call(SYS_futex, &head.read, FUTEX_WAKE, 1);
}

void LaneReader::find_messages(Lane& lane, uint64_t before) {
  for (MessageHead head{}; lane.unread.size() - lane.taken >= sizeof head; lane.taken += head.size) {
    const auto rest = std::span<const std::byte>(lane.unread).subspan(lane.taken);
    std::memcpy(&head, rest.data(), sizeof head);
    if (head.size < sizeof head || head.size > kLargestMessage || head.number >= exchange().messages) {
      has_lost_messages_ = true;
      lane.taken = lane.unread.size();
      return;
    }
    if (head.size > rest.size() || head.number >= before) return;
    arrived_.push_back({head.number, rest.first(head.size).subspan(sizeof head)});
  }
}

// A message's causes were whole before it got its number. So if it had one before we looked, we see them.
void LaneReader::read(const std::function<void(const Message&)>& take) {
  const uint64_t before = exchange().messages;
  map_new_lanes();
  arrived_.clear();
  for (Lane& lane : lanes_) {
    empty_ring(lane);
    find_messages(lane, before);
  }
  std::ranges::sort(arrived_, {}, &Arrived::number);
  for (const Arrived& arrived : arrived_) {
    if (decode(arrived.bytes, message_)) {
      take(message_);
    } else {
      has_lost_messages_ = true;
    }
  }
}

}  // namespace skidless::samples
