#include "common/samples/queue_writer.h"

#include <fcntl.h>
#include <linux/futex.h>

#include <cstring>
#include <ctime>

namespace skidless::samples {

Result<LaneWriter> LaneWriter::open(Exchange& exchange, const counts::Ledger& ledger, counts::SlotIndex slot,
                                    std::function<int()> ledger_fd) {
  if (slot >= kMostLanes) {
    return Error{.what = "cannot profile another thread",
                 .cause = "the shared memory for the samples is full",
                 .remedy = "profile a part of the job, with fewer than a million threads"};
  }
  auto lane =
      Mapping::shared(ledger_fd(), ledger.profile_memory_offset() + lane_offset(exchange.ring_size, slot),
                      kPageSize + exchange.ring_size);
  if (!lane) return lane.error();
  uint32_t in_use = exchange.lanes_in_use;
  while (in_use <= slot && !exchange.lanes_in_use.compare_exchange_weak(in_use, slot + 1)) {
  }
  return LaneWriter(exchange, std::move(*lane), std::move(ledger_fd));
}

void LaneWriter::send(const Message& message) {
  encoded_.resize(sizeof(MessageHead));
  encode(message, encoded_);
  const MessageHead message_head{exchange_->messages++, encoded_.size()};
  std::memcpy(encoded_.data(), &message_head, sizeof message_head);
  write(encoded_);
}

void LaneWriter::ring() const {
  if (exchange_->doorbell.exchange(1) == 0) sys::call(SYS_futex, &exchange_->doorbell, FUTEX_WAKE, 1);
}

void LaneWriter::write(std::span<const std::byte> bytes) const {
  const uint32_t size = exchange_->ring_size;
  while (!bytes.empty() && !exchange_->closed.load(std::memory_order_relaxed)) {
    const uint32_t written = head().written.load(std::memory_order_relaxed);
    const uint32_t read = head().read.load(std::memory_order_acquire);
    const uint32_t used = written - read;
    if (used >= size) {
      wait_for_reader(read);
      continue;
    }
    const uint32_t at = written & (size - 1);
    const auto piece = static_cast<uint32_t>(std::min<size_t>({bytes.size(), size - used, size - at}));
    std::memcpy(lane_.data() + kPageSize + at, bytes.data(), piece);
    head().written.store(written + piece, std::memory_order_release);
    bytes = bytes.subspan(piece);
    if (used + piece > size / 2) ring();
  }
}

// The reader holds a lock on the ledger, which goes however it ends. A pid would not do, since this
// process may be in another namespace.
void LaneWriter::wait_for_reader(uint32_t read) const {
  constexpr timespec kPatience{.tv_nsec = 200'000'000};
  head().writer_waits = true;
  ring();
  if (sys::call(SYS_futex, &head().read, FUTEX_WAIT, read, &kPatience) != -ETIMEDOUT) return;
  flock lock{.l_type = F_WRLCK};
  if (sys::call(SYS_fcntl, ledger_fd_(), F_GETLK, &lock) == 0 && lock.l_type == F_UNLCK)
    exchange_->closed = true;
}

}  // namespace skidless::samples
