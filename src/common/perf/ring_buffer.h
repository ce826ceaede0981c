// The writer's side of a perf ring buffer. The reader can scribble on all of the mapping, so nothing
// but data_tail is read back from it. One writer at a time.
#pragma once

#include <linux/perf_event.h>

#include <span>

#include "common/perf/records.h"

namespace skidless::perf {

class RingBuffer {
 public:
  // `mapping` is zero: a page for the header, and a power of two for the data, or none. A reader that
  // cannot write to it cannot say what it has read, and old records are overwritten.
  RingBuffer(std::span<std::byte> mapping, const perf_event_attr& attr, bool reader_can_write);

  perf_event_mmap_page& page() const { return *reinterpret_cast<perf_event_mmap_page*>(mapping_.data()); }
  std::span<std::byte> mapping() const { return mapping_; }
  size_t data_size() const { return mapping_.size() - kPageSize; }
  void pause(bool paused) { paused_ = paused; }

  enum class Written : uint8_t { Lost, Quietly, WithWakeup };
  // After a loss, a LOST record of the writing event goes first.
  Written write(std::span<const std::byte> record, const perf_event_attr& attr, const Origin& origin);
  // Tells of a loss that no further record would. Returns whether it has.
  bool report_loss(const perf_event_attr& attr, const Origin& origin);

 private:
  bool has_room(size_t size) const;
  void append(std::span<const std::byte> record);
  void publish() const;
  bool is_time_to_wake(std::span<const std::byte> record, const perf_event_attr& attr);

  std::span<std::byte> mapping_;
  uint64_t watermark_;
  bool overwrites_;
  bool backward_;
  bool paused_ = false;
  uint64_t written_ = 0;
  uint64_t woken_at_ = 0;
  uint64_t lost_ = 0;
  uint32_t samples_since_wakeup_ = 0;
};

}  // namespace skidless::perf
