#include "common/samples/queue_reader.h"

#include <fcntl.h>
#include <linux/futex.h>

#include <algorithm>
#include <cstring>
#include <ctime>

namespace skidless::samples {
namespace {

constexpr uint32_t kQueuesPerMapping = 32;
// Far more than the deepest stack takes.
constexpr uint64_t kLargestMessage = kGiB;

}  // namespace

Result<QueueReader> QueueReader::open(const run_shm::RunShm& shm, int shm_fd, const Settings& settings) {
  auto mapping = Mapping::shared(shm_fd, shm.profile_memory_offset(), kPageSize);
  if (!mapping) return mapping.error();
  // See QueueWriter::wait_for_reader.
  const flock lock{.l_type = F_WRLCK};
  if (const long error = sys::call(SYS_fcntl, shm_fd, F_SETLK, &lock); error < 0) {
    return Error{.what = "cannot lock the shared memory for the samples",
                 .cause = describe_errno(error),
                 .remedy = "allow file locks"};
  }
  QueueReader reader(shm_fd, shm.profile_memory_offset(), ring_size_for(settings), std::move(*mapping));
  reader.header().settings = settings;
  reader.header().ring_size = reader.ring_size_;
  return reader;
}

void QueueReader::wait() const {
  constexpr timespec kInterval{.tv_nsec = 50'000'000};
  sys::call(SYS_futex, &header().wake_futex, FUTEX_WAIT, 0, &kInterval);
  header().wake_futex = 0;
}

void QueueReader::wake_reader() const {
  header().wake_futex = 1;
  sys::call(SYS_futex, &header().wake_futex, FUTEX_WAKE, 1);
}

void QueueReader::answer(uint32_t queue, std::span<const GuestAddr> addresses) const {
  if (queue >= queues_.size()) return;
  auto& head = *reinterpret_cast<QueueHead*>(queues_[queue].memory);
  addresses = addresses.first(std::min(addresses.size(), kLongestAnswer));
  std::ranges::copy(addresses, head.answer.begin());
  head.answer_size = static_cast<uint32_t>(addresses.size());
  head.answers++;
  sys::call(SYS_futex, &head.answers, FUTEX_WAKE, 1);
}

void QueueReader::close() const { header().closed = true; }

void QueueReader::map_new_queues() {
  const uint64_t queue_size = kPageSize + ring_size_;
  while (queues_.size() < std::min(header().queues_in_use.load(), kMaxQueues)) {
    const size_t in_group = queues_.size() % kQueuesPerMapping;
    if (in_group == 0) {
      auto group = Mapping::shared(shm_fd_, offset_ + queue_offset(ring_size_, queues_.size()),
                                   kQueuesPerMapping * queue_size);
      if (!group) {
        // Its writers would wait for ever.
        has_lost_messages_ = true;
        return close();
      }
      queue_groups_.push_back(std::move(*group));
    }
    queues_.push_back({queue_groups_.back().data() + in_group * queue_size});
  }
}

void QueueReader::empty_ring(Queue& queue) const {
  auto& head = *reinterpret_cast<QueueHead*>(queue.memory);
  const uint32_t written = head.written.load(std::memory_order_acquire);
  const uint32_t read = head.read.load(std::memory_order_relaxed);
  queue.unread.erase(queue.unread.begin(),
                     queue.unread.begin() + static_cast<ptrdiff_t>(std::exchange(queue.taken, 0)));
  if (written == read) return queue.unread.shrink_to_fit();
  const std::byte* ring = queue.memory + kPageSize;
  const uint32_t at = read & (ring_size_ - 1);
  const uint32_t size = std::min(written - read, ring_size_);
  const uint32_t before_end = std::min(size, ring_size_ - at);
  queue.unread.insert(queue.unread.end(), ring + at, ring + at + before_end);
  queue.unread.insert(queue.unread.end(), ring, ring + size - before_end);
  head.read = written;
  if (head.writer_waits.exchange(false)) sys::call(SYS_futex, &head.read, FUTEX_WAKE, 1);
}

void QueueReader::find_messages(Queue& queue, uint64_t before) {
  for (MessageHead head{}; queue.unread.size() - queue.taken >= sizeof head; queue.taken += head.size) {
    const auto rest = std::span<const std::byte>(queue.unread).subspan(queue.taken);
    std::memcpy(&head, rest.data(), sizeof head);
    if (head.size < sizeof head || head.size > kLargestMessage || head.number >= header().messages) {
      has_lost_messages_ = true;
      queue.taken = queue.unread.size();
      return;
    }
    if (head.size > rest.size() || head.number >= before) return;
    arrived_.push_back({head.number, rest.first(head.size).subspan(sizeof head)});
  }
}

// A message's causes were whole before it got its number. So if it had one before we looked, we see them.
void QueueReader::read(const std::function<void(const Message&)>& take) {
  const uint64_t before = header().messages;
  map_new_queues();
  arrived_.clear();
  for (Queue& queue : queues_) {
    empty_ring(queue);
    find_messages(queue, before);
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
