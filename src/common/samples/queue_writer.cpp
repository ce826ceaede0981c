#include "common/samples/queue_writer.h"

#include <fcntl.h>
#include <linux/futex.h>

#include <cstring>
#include <ctime>

namespace skidless::samples {

Result<QueueWriter> QueueWriter::open(SharedHeader& header, const run_shm::RunShm& shm,
                                      run_shm::SlotIndex slot, std::function<int()> shm_fd) {
  if (slot >= kMaxQueues) {
    return Error{.what = "cannot profile another thread",
                 .cause = "the shared memory for the samples is full",
                 .remedy = "profile a part of the job, with fewer than a million threads"};
  }
  auto queue = Mapping::shared(shm_fd(), shm.profile_memory_offset() + queue_offset(header.ring_size, slot),
                               kPageSize + header.ring_size);
  if (!queue) return queue.error();
  uint32_t in_use = header.queues_in_use;
  while (in_use <= slot && !header.queues_in_use.compare_exchange_weak(in_use, slot + 1)) {
  }
  return QueueWriter(header, std::move(*queue), std::move(shm_fd));
}

void QueueWriter::send(const Message& message) {
  encoded_.resize(sizeof(MessageHead));
  encode(message, encoded_);
  const MessageHead message_head{header_->messages++, encoded_.size()};
  std::memcpy(encoded_.data(), &message_head, sizeof message_head);
  write(encoded_);
}

std::span<const GuestAddr> QueueWriter::ask(const Message& question) {
  const uint32_t seen = head().answers;
  send(question);
  while (head().answers == seen) {
    if (header_->closed) return {};
    wait_for_reader(head().answers, seen);
  }
  return std::span(head().answer).first(std::min<size_t>(head().answer_size, kLongestAnswer));
}

void QueueWriter::wake_reader() const {
  if (header_->wake_futex.exchange(1) == 0) sys::call(SYS_futex, &header_->wake_futex, FUTEX_WAKE, 1);
}

void QueueWriter::write(std::span<const std::byte> bytes) const {
  const uint32_t size = header_->ring_size;
  while (!bytes.empty() && !header_->closed.load(std::memory_order_relaxed)) {
    const uint32_t written = head().written.load(std::memory_order_relaxed);
    const uint32_t read = head().read.load(std::memory_order_acquire);
    const uint32_t used = written - read;
    if (used >= size) {
      head().writer_waits = true;
      wait_for_reader(head().read, read);
      continue;
    }
    const uint32_t at = written & (size - 1);
    const auto piece = static_cast<uint32_t>(std::min<size_t>({bytes.size(), size - used, size - at}));
    std::memcpy(queue_.data() + kPageSize + at, bytes.data(), piece);
    head().written.store(written + piece, std::memory_order_release);
    bytes = bytes.subspan(piece);
    if (used + piece > size / 2) wake_reader();
  }
}

// The reader holds a lock on the run's shared memory, which goes however it ends. A pid would not do, since
// this process may be in another namespace.
void QueueWriter::wait_for_reader(const std::atomic<uint32_t>& word, uint32_t seen) const {
  constexpr timespec kPatience{.tv_nsec = 200'000'000};
  wake_reader();
  if (sys::call(SYS_futex, &word, FUTEX_WAIT, seen, &kPatience) != -ETIMEDOUT) return;
  flock lock{.l_type = F_WRLCK};
  if (sys::call(SYS_fcntl, shm_fd_(), F_GETLK, &lock) == 0 && lock.l_type == F_UNLCK) header_->closed = true;
}

}  // namespace skidless::samples
