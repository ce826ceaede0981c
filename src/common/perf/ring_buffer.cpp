#include "common/perf/ring_buffer.h"

#include <atomic>
#include <cstring>

namespace skidless::perf {

RingBuffer::RingBuffer(std::span<std::byte> mapping, const perf_event_attr& attr, bool reader_can_write)
    : mapping_(mapping),
      watermark_(attr.watermark && attr.wakeup_watermark != 0
                     ? std::min<uint64_t>(attr.wakeup_watermark, data_size())
                     : data_size() / 2),
      overwrites_(!reader_can_write),
      backward_(attr.write_backward) {
  perf_event_mmap_page& header = page();
  header.cap_bit0_is_deprecated = 1;
  header.size = offsetof(perf_event_mmap_page, __reserved);
  header.data_offset = kPageSize;
  header.data_size = data_size();
}

bool RingBuffer::has_room(size_t size) const {
  if (paused_ || size >= data_size()) return false;
  if (overwrites_) return true;
  const uint64_t tail = std::atomic_ref(page().data_tail).load(std::memory_order_acquire);
  // Backwards, positions run down from zero.
  const uint64_t unread = (written_ - (backward_ ? -tail : tail)) % data_size();
  return size < data_size() - unread;
}

void RingBuffer::append(std::span<const std::byte> record) {
  const uint64_t start = (backward_ ? -(written_ + record.size()) : written_) % data_size();
  const size_t before_end = std::min(record.size(), data_size() - start);
  std::byte* data = mapping_.data() + kPageSize;
  std::memcpy(data + start, record.data(), before_end);
  std::memcpy(data, record.data() + before_end, record.size() - before_end);
  written_ += record.size();
}

void RingBuffer::publish() const {
  std::atomic_ref(page().data_head).store(backward_ ? -written_ : written_, std::memory_order_release);
}

bool RingBuffer::is_time_to_wake(std::span<const std::byte> record, const perf_event_attr& attr) {
  perf_event_header header{};
  std::memcpy(&header, record.data(), sizeof header);
  bool wakes = false;
  if (header.type == PERF_RECORD_SAMPLE && !attr.watermark && attr.wakeup_events != 0 &&
      ++samples_since_wakeup_ >= attr.wakeup_events) {
    samples_since_wakeup_ = 0;
    wakes = true;
  }
  if (written_ - woken_at_ > watermark_) {
    woken_at_ = written_ - (written_ - woken_at_ - 1) % watermark_ - 1;
    wakes = true;
  }
  return wakes;
}

RingBuffer::Written RingBuffer::write(std::span<const std::byte> record, const perf_event_attr& attr,
                                      const Origin& origin) {
  const Record loss = lost_ != 0 ? lost_record(attr, origin, lost_) : Record{};
  if (!has_room(loss.size() + record.size())) {
    lost_++;
    return Written::Lost;
  }
  if (lost_ != 0) append(loss);
  lost_ = 0;
  append(record);
  publish();
  return is_time_to_wake(record, attr) ? Written::WithWakeup : Written::Quietly;
}

bool RingBuffer::report_loss(const perf_event_attr& attr, const Origin& origin) {
  if (lost_ == 0) return false;
  const Record loss = lost_record(attr, origin, lost_);
  if (!has_room(loss.size())) return false;
  lost_ = 0;
  append(loss);
  publish();
  return true;
}

}  // namespace skidless::perf
