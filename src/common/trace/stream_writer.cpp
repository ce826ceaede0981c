#include "common/trace/stream_writer.h"

#define ZSTD_STATIC_LINKING_ONLY
#include <zstd.h>

#include <cstring>
#include <ctime>

#include "common/trace/codec.h"

namespace skidless::trace {
namespace {

constexpr int kLevel = 1;
constexpr int kHastyLevel = -7;
// After a block that haste could not halve.
constexpr int kBlocksToSpare = 7;
// Compression gets this share of the process's time. Beyond it, only what shrinks well in haste is
// compressed.
constexpr uint64_t kTimePerCompressingTime = 50;
constexpr uint64_t kFreeCompressingTime = 2'000'000;
constexpr size_t kOutputSize = sizeof(BlockHeader) + kBlockSize;

uint64_t cpu_time(clockid_t clock) {
  timespec time{};
  sys::call(SYS_clock_gettime, clock, &time);
  return time.tv_sec * 1'000'000'000 + time.tv_nsec;
}

}  // namespace

Result<Fd, long> StreamWriter::create(int directory, StreamFile name) {
  Fd file(create_data_file(directory, name.name()));
  if (!file) return long{file.get()};
  const StreamHeader header{.id = name.id};
  if (const long error = write_fully(file.get(), std::as_bytes(std::span(&header, 1)), 0); error < 0)
    return error;
  return file;
}

long StreamWriter::open_tail(int directory) {
  const FileSizeAllowance allowance(sizeof(Tail));
  if (!allowance.granted()) return -EFBIG;
  const std::string name = file_.tail().name();
  const Fd file(create_data_file(directory, name));
  if (!file) return file.get();
  // Otherwise a full disk would show as SIGBUS.
  long error = -EINTR;
  while (error == -EINTR) error = sys::call(SYS_fallocate, file.get(), 0, 0, sizeof(Tail));
  if (error == -EOPNOTSUPP) {
    const auto zeros = Mapping::anonymous(sizeof(Tail));
    error = zeros ? write_fully(file.get(), {zeros->data(), zeros->size()}, 0) : -ENOMEM;
  }
  if (error == 0) {
    if (auto mapping = Mapping::shared(file.get(), 0, sizeof(Tail))) {
      tail_ = std::move(*mapping);
      tail().offset = offset_;
      return 0;
    }
    error = -ENOMEM;
  }
  sys::call(SYS_unlinkat, directory, name.c_str(), 0);
  return error;
}

long StreamWriter::append(Files files, const Record& record) {
  long error = 0;
  if (tail_.size() == 0) {
    error = open_tail(files.directory);
  } else if (used_ + kMaxRecordSize > kBlockSize) {
    error = flush(files.events);
  }
  if (error < 0) return error;

  std::byte* start = &tail().bytes[used_];
  std::byte* end = nullptr;
  if (const auto* event = std::get_if<Event>(&record)) {
    Event stored = *event;
    stored.sequence -= std::exchange(sequence_, event->sequence);
    end = encode(stored, start);
  } else {
    end = encode(record, start);
  }
  const Bytes encoded(start, end);
  used_ += encoded.size();
  tail_hash_ = chain(tail_hash_, encoded);
  tail().committed.store(uint64_t{tail_hash_} << 32 | used_, std::memory_order_release);
  return 0;
}

// Returns 0 if the block is to be stored as it is.
size_t StreamWriter::compress(std::byte* to) {
  const bool has_time =
      compresses_all_ ||
      time_compressing_ < kFreeCompressingTime + cpu_time(CLOCK_PROCESS_CPUTIME_ID) / kTimePerCompressingTime;
  if (!has_time && blocks_to_spare_ > 0) {
    blocks_to_spare_--;
    return 0;
  }
  const uint64_t start = cpu_time(CLOCK_THREAD_CPUTIME_ID);
  const size_t result = ZSTD_compressCCtx(compressor_, to, used_ - 1, tail().bytes.data(), used_,
                                          has_time ? kLevel : kHastyLevel);
  time_compressing_ += cpu_time(CLOCK_THREAD_CPUTIME_ID) - start;
  const size_t size = ZSTD_isError(result) != 0 ? 0 : result;
  if (!has_time && (size == 0 || 2 * size > used_)) blocks_to_spare_ = kBlocksToSpare;
  return size;
}

long StreamWriter::flush(int events) {
  if (used_ == 0) return 0;
  if (work_.size() == 0) {
    auto work = Mapping::anonymous(kOutputSize + ZSTD_estimateCCtxSize(kLevel));
    if (!work) return -ENOMEM;
    work_ = std::move(*work);
    compressor_ = ZSTD_initStaticCCtx(work_.data() + kOutputSize, work_.size() - kOutputSize);
  }
  std::byte* packed = work_.data() + sizeof(BlockHeader);
  const size_t packed_size = compress(packed);
  const Bytes stored = packed_size != 0 ? Bytes(packed, packed_size) : Bytes(tail().bytes.data(), used_);
  BlockHeader header{static_cast<uint32_t>(stored.size()), static_cast<uint32_t>(used_)};
  header.checksum = header.checksum_of(stored, file_.id, offset_);
  std::memcpy(work_.data(), &header, sizeof header);
  long error = write_fully(events, {work_.data(), sizeof header + packed_size}, offset_);
  if (error == 0 && packed_size == 0) error = write_fully(events, stored, offset_ + sizeof header);
  if (error < 0) return error;

  offset_ += sizeof header + stored.size();
  used_ = tail_hash_ = 0;
  tail().committed = 0;
  tail().offset = offset_;
  return 0;
}

long StreamWriter::seal(Files files) {
  if (tail_.size() == 0) return 0;
  if (const long error = flush(files.events); error < 0) return error;
  tail_ = {};
  sys::call(SYS_unlinkat, files.directory, file_.tail().name().c_str(), 0);
  return 0;
}

}  // namespace skidless::trace
