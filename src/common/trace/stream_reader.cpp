#include "common/trace/stream_reader.h"

#include <fmt/core.h>

#define ZSTD_STATIC_LINKING_ONLY
#include <zstd.h>

#include "base/mapping.h"
#include "common/trace/codec.h"

namespace skidless::trace {
namespace {

long read_at(const Fd& file, void* to, size_t size, uint64_t offset) {
  return sys::call(SYS_pread64, file.get(), to, size, offset);
}

bool decompress(Bytes from, std::span<std::byte> to) {
  // One for all readers: a listing has many open. The runtime cannot use malloc.
  static std::vector<std::byte> memory(ZSTD_estimateDCtxSize());
  static ZSTD_DCtx* const context = ZSTD_initStaticDCtx(memory.data(), memory.size());
  return ZSTD_decompressDCtx(context, to.data(), to.size(), from.data(), from.size()) == to.size();
}

bool has_hash(Bytes records, uint32_t expected) {
  uint32_t hash = 0;
  for (Record record; !records.empty();) {
    const Bytes before = records;
    if (!decode(records, record)) return false;
    hash = chain(hash, before.first(before.size() - records.size()));
  }
  return hash == expected;
}

}  // namespace

Result<std::optional<StreamReader>> StreamReader::open(int directory, StreamId id) {
  const auto window = read_window(directory);
  if (!window) return window.error();
  StreamReader reader(directory, window->last);
  auto opened = reader.open_segment_from(id, window->first);
  if (opened && !*opened) return std::optional<StreamReader>();
  if (opened && reader.file_.epoch != 0)
    opened = reader.open_file({id, reader.file_.epoch, StreamFile::Kind::Snapshot});
  if (!opened) return opened.error();
  return std::optional(std::move(reader));
}

Result<StreamReader> StreamReader::open_snapshot(int directory, StreamFile file) {
  StreamReader reader(directory, 0);
  const auto opened = reader.open_file(file);
  if (!opened) return opened.error();
  if (!*opened || file.epoch == 0) return damaged(file.name(), "it is missing");
  return reader;
}

Result<bool> StreamReader::open_file(StreamFile file) {
  const std::string name = file.name();
  auto events = open_data_file(directory_, name);
  if (!events && events.error() == -ENOENT) return false;
  if (!events) return damaged(name, fmt::format("it cannot be opened: {}", describe_errno(events.error())));
  StreamHeader header;
  const long size = read_at(*events, &header, sizeof header, 0);
  // The recorder was killed as it made the file.
  if (size == 0) return false;
  if (size != sizeof header) return damaged(name, "it is truncated");
  if (header.magic != StreamHeader::kMagic || header.id != file.id)
    return damaged(name, "it does not begin as this stream must");
  if (header.version == 0 || header.version > kFormatVersion) {
    return Error{.what = fmt::format("cannot read the trace's file {}/{}", kDataDirectory, name),
                 .cause = fmt::format("it has format {}, and this skidless reads up to format {}",
                                      header.version, kFormatVersion),
                 .remedy = "use the skidless that recorded it, or a newer one"};
  }
  file_ = file;
  events_ = std::move(*events);
  offset_ = sizeof header;
  sequence_ = 0;
  has_file_ended_ = false;
  return true;
}

Result<bool> StreamReader::open_segment_from(StreamId id, Epoch epoch) {
  for (; epoch <= last_epoch_; epoch++) {
    if (auto opened = open_file({id, epoch}); !opened || *opened) return opened;
  }
  return false;
}

Result<> StreamReader::read_more() {
  if (!has_file_ended_) return read_block();
  const auto opened =
      open_segment_from(file_.id, file_.epoch + (file_.kind == StreamFile::Kind::Snapshot ? 0 : 1));
  if (!opened) return opened.error();
  has_ended_ = !*opened;
  return {};
}

Result<const Record*> StreamReader::next() {
  while (unread_.empty() && !has_ended_) {
    if (const auto read = read_more(); !read) return read.error();
  }
  if (unread_.empty()) return nullptr;
  if (!decode(unread_, record_))
    return nonsense(fmt::format("a record before byte {} is malformed", offset_));
  if (auto* event = std::get_if<Event>(&record_)) event->sequence = sequence_ += event->sequence;
  return &record_;
}

Result<> StreamReader::read_block() {
  const auto bad_block = [&](std::string_view cause) {
    return nonsense(fmt::format("the block at byte {} {}", offset_, cause));
  };
  BlockHeader header{};
  const long header_size = read_at(events_, &header, sizeof header, offset_);
  if (header_size < 0) return bad_block(fmt::format("cannot be read: {}", describe_errno(header_size)));
  if (header_size != sizeof header) return read_tail(header_size != 0);
  if (header.size > kBlockSize || header.stored_size > header.size || header.stored_size == 0)
    return bad_block("has an impossible size");

  static std::vector<std::byte> packed;
  const bool is_packed = header.stored_size != header.size;
  if (block_.size() < header.size) block_.resize(header.size);
  if (is_packed && packed.size() < header.stored_size) packed.resize(header.stored_size);
  const auto stored = std::span(is_packed ? packed : block_).first(header.stored_size);
  if (read_at(events_, stored.data(), stored.size(), offset_ + sizeof header) != header.stored_size)
    return read_tail(true);
  if (header.checksum != header.checksum_of(stored, file_.id, offset_))
    return bad_block("fails its checksum");
  const auto records = std::span(block_).first(header.size);
  if (is_packed && !decompress(stored, records)) return bad_block("cannot be decompressed");
  offset_ += sizeof header + stored.size();
  unread_ = records;
  return {};
}

Result<> StreamReader::read_tail(bool block_is_cut) {
  has_file_ended_ = true;
  // The tail is the segment's, which is begun only once its snapshot is whole.
  if (file_.kind == StreamFile::Kind::Snapshot)
    return block_is_cut ? nonsense("it is truncated") : Result<>();
  const std::string name = file_.tail().name();
  const auto file = open_data_file(directory_, name);
  if (!file && file.error() != -ENOENT)
    return damaged(name, fmt::format("it cannot be opened: {}", describe_errno(file.error())));
  std::array<uint64_t, 2> words{};
  if (file) read_at(*file, words.data(), sizeof words, 0);
  const auto [offset, committed] = words;
  // A tail that lies before has become a block already.
  if (offset > offset_ || (block_is_cut && offset != offset_))
    return nonsense(fmt::format("it is truncated, in the block at byte {}", offset_));
  if (offset != offset_) return {};

  const auto size = static_cast<uint32_t>(committed);
  if (size > kBlockSize) return damaged(name, "it has an impossible size");
  block_.resize(size);
  if (read_at(*file, block_.data(), size, sizeof words) != size) return damaged(name, "it is truncated");
  if (!has_hash(block_, committed >> 32)) return damaged(name, "it fails its checksum");
  unread_ = block_;
  return {};
}

}  // namespace skidless::trace
