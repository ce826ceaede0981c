#include "common/perf/ring_buffer.h"

#include <gmock/gmock.h>

#include <random>

#include "common/pmu/property.h"

namespace skidless::perf {
namespace {

using test::any_between;
using test::any_flag;
using test::any_word;
using test::holds;
using testing::ElementsAre;
using Written = RingBuffer::Written;

constexpr size_t kGuardWords = 512;
constexpr uint64_t kGuard = 0x5a5a'5a5a'5a5a'5a5a;

// A buffer between guards, and its reader. Every word of a record's body is its serial number.
class Ring {
 public:
  explicit Ring(const perf_event_attr& attr, bool writable = true, size_t size = kPageSize)
      : attr_(attr),
        memory_(guarded(kPageSize + size)),
        buffer_(std::as_writable_bytes(std::span(memory_)).subspan(kGuardWords * 8, kPageSize + size), attr,
                writable) {}

  RingBuffer* operator->() { return &buffer_; }

  Written write(uint64_t serial, size_t size, uint32_t type = PERF_RECORD_SAMPLE) {
    std::vector<uint64_t> words(size / 8, serial);
    words[0] = type | size << 48;
    return buffer_.write(std::as_bytes(std::span(words)), attr_, {});
  }

  struct Entry {
    uint32_t type;
    size_t size;
    uint64_t value;  // the serial number, or how many were lost
  };
  Entry at(uint64_t position) const {
    const Entry entry{static_cast<uint32_t>(word(position)), word(position) >> 48, word(position + 8)};
    if (entry.type == PERF_RECORD_LOST) return {entry.type, entry.size, word(position + 16)};
    if (entry.size == 0) throw std::runtime_error("no record starts here");
    for (size_t offset = 8; offset < entry.size; offset += 8) {
      if (word(position + offset) != entry.value) throw std::runtime_error("a record is torn");
    }
    return entry;
  }

  // The oldest first.
  std::vector<Entry> drain() {
    perf_event_mmap_page& page = buffer_.page();
    const auto [from, to] = attr_.write_backward ? std::pair{page.data_head, page.data_tail}
                                                 : std::pair{page.data_tail, page.data_head};
    std::vector<Entry> entries;
    for (uint64_t position = from; position != to; position += entries.back().size)
      entries.push_back(at(position));
    if (attr_.write_backward) std::ranges::reverse(entries);
    page.data_tail = page.data_head;
    return entries;
  }

  bool guards_intact() const {
    const std::span all(memory_);
    return std::ranges::count(all.first(kGuardWords), kGuard) +
               std::ranges::count(all.last(kGuardWords), kGuard) ==
           2 * kGuardWords;
  }

 private:
  static std::vector<uint64_t> guarded(size_t size) {
    std::vector<uint64_t> words(kGuardWords + size / 8 + kGuardWords, kGuard);
    std::fill_n(words.begin() + kGuardWords, size / 8, 0);
    return words;
  }
  uint64_t word(uint64_t position) const {
    return memory_[kGuardWords + (kPageSize + position % buffer_.data_size()) / 8];
  }

  perf_event_attr attr_;
  std::vector<uint64_t> memory_;
  RingBuffer buffer_;
};

// Which of so many records of 64 bytes, counted from 1, wake the reader.
std::vector<int> wakeups(const perf_event_attr& attr, int records, uint32_t type = PERF_RECORD_SAMPLE) {
  Ring ring(attr, false);
  std::vector<int> result;
  for (int serial = 1; serial <= records; serial++) {
    if (ring.write(serial, 64, type) == Written::WithWakeup) result.push_back(serial);
  }
  return result;
}

TEST(RingBuffer, DescribesItselfInItsFirstPage) {
  Ring ring({}, true, 4 * kPageSize);
  EXPECT_EQ(ring->page().data_offset, kPageSize);
  EXPECT_EQ(ring->page().data_size, 4 * kPageSize);
  EXPECT_EQ(ring->page().data_head, 0);
}

TEST(RingBuffer, EveryRecordArrivesInOrderOrIsCountedAsLostInItsPlace) {
  EXPECT_TRUE(holds([] {
    const perf_event_attr attr{
        .sample_type = PERF_SAMPLE_TIME, .sample_id_all = any_flag(), .write_backward = any_flag()};
    Ring ring(attr);
    std::mt19937_64 random(any_word());
    uint64_t next = 0;
    const auto read_all = [&] {
      for (const Ring::Entry& entry : ring.drain()) {
        if (entry.type == PERF_RECORD_SAMPLE) RC_ASSERT(entry.value == next);
        next += entry.type == PERF_RECORD_LOST ? entry.value : 1;
      }
    };
    const uint64_t records = any_between(0, 200);
    for (uint64_t serial = 0; serial < records; serial++) {
      ring.write(serial, 16 + random() % 80 * 8);
      if (random() % 16 == 0) read_all();
    }
    read_all();
    ring->report_loss(attr, {});
    read_all();
    RC_ASSERT(next == records);
    RC_ASSERT(!ring->report_loss(attr, {}));
    RC_ASSERT(ring.guards_intact());
  }));
}

TEST(RingBuffer, NeverFillsToTheLastByte) {
  Ring ring({});
  EXPECT_EQ(ring.write(0, kPageSize), Written::Lost);
  EXPECT_TRUE(ring->report_loss({}, {}));
  ring.drain();
  EXPECT_NE(ring.write(1, kPageSize - 16), Written::Lost);
  EXPECT_EQ(ring.write(2, 16), Written::Lost);
  EXPECT_FALSE(ring->report_loss({}, {}));
}

TEST(RingBuffer, WithoutDataPagesEverythingIsLost) {
  Ring ring({}, true, 0);
  EXPECT_EQ(ring.write(1, 16), Written::Lost);
  EXPECT_FALSE(ring->report_loss({}, {}));
  EXPECT_TRUE(ring.guards_intact());
}

TEST(RingBuffer, OverwritesIfTheReaderCannotWrite) {
  for (const bool backward : {false, true}) {
    Ring ring({.write_backward = backward}, false);
    for (uint64_t serial = 1; serial <= 1000; serial++) ASSERT_NE(ring.write(serial, 40), Written::Lost);
    const uint64_t head = ring->page().data_head;
    EXPECT_EQ(static_cast<int64_t>(head), backward ? -40'000 : 40'000);
    for (uint64_t age = 0; age < kPageSize / 40; age++) {
      EXPECT_EQ(ring.at(backward ? head + age * 40 : head - (age + 1) * 40).value, 1000 - age);
    }
  }
}

TEST(RingBuffer, WhilePausedRecordsAreLost) {
  Ring ring({});
  ring->pause(true);
  ring.write(0, 16);
  ring.write(1, 16);
  EXPECT_EQ(ring->page().data_head, 0);
  ring->pause(false);
  ring.write(7, 16);
  EXPECT_THAT(ring.drain(), ElementsAre(testing::FieldsAre(PERF_RECORD_LOST, 24, 2),
                                        testing::FieldsAre(PERF_RECORD_SAMPLE, 16, 7)));
}

TEST(RingBuffer, WakesByEventsOrByBytes) {
  EXPECT_THAT(wakeups({.wakeup_events = 3}, 10), ElementsAre(3, 6, 9));
  EXPECT_THAT(wakeups({.wakeup_events = 3}, 10, PERF_RECORD_COMM), testing::IsEmpty());
  EXPECT_THAT(wakeups({}, 100), ElementsAre(33, 65, 97));
  EXPECT_THAT(wakeups({.watermark = 1, .wakeup_watermark = 200}, 10), ElementsAre(4, 7, 10));
  EXPECT_THAT(wakeups({.watermark = 1, .wakeup_watermark = 1}, 3), ElementsAre(1, 2, 3));
  EXPECT_THAT(wakeups({.watermark = 1, .wakeup_watermark = UINT32_MAX}, 100), ElementsAre(65));
}

TEST(RingBuffer, AReaderThatScribblesHarmsOnlyItself) {
  EXPECT_TRUE(holds([] {
    const bool backward = any_flag();
    Ring ring({.write_backward = backward});
    std::mt19937_64 random(any_word());
    uint64_t written = 0;
    for (uint64_t serial = 0; serial < 100; serial++) {
      perf_event_mmap_page& page = ring->page();
      for (__u64* field : {&page.data_tail, &page.data_head, &page.data_size, &page.data_offset})
        *field = random();
      const size_t size = 16 + random() % 200 * 8;
      if (ring.write(serial, size) == Written::Lost) continue;
      const uint64_t now = backward ? -page.data_head : page.data_head;
      RC_ASSERT(now - written == size || now - written == size + 24);
      RC_ASSERT(ring.at(backward ? page.data_head : now - size).value == serial);
      written = now;
    }
    RC_ASSERT(written != 0U);
    RC_ASSERT(ring.guards_intact());
  }));
}

}  // namespace
}  // namespace skidless::perf
