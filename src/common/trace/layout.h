// The files in a trace's data directory. Their names are made from numbers alone, so nothing in a trace
// can lead outside it.
#pragma once

#include <atomic>
#include <optional>
#include <string>

#include "base/fd.h"
#include "base/hash.h"
#include "base/lifted_limit.h"
#include "common/trace/records.h"

namespace skidless::trace {

inline constexpr uint32_t kFormatVersion = 2;
inline constexpr const char* kDataDirectory = "data";
// The debugger's snapshots. The trace is whole without it.
inline constexpr const char* kKeptDirectory = "kept";
inline constexpr int kPrivateFile = 0600;
inline constexpr int kPrivateDirectory = 0700;

inline constexpr std::string_view kPartialSuffix = ".partial";

// See window.h.
using Epoch = uint32_t;

// N.events or N.tail in epoch 0, and later N.EPOCH.events, N.EPOCH.tail or N.EPOCH.snapshot.
struct StreamFile {
  enum class Kind : uint8_t { Events, Tail, Snapshot };

  StreamId id = 0;
  Epoch epoch = 0;
  Kind kind = Kind::Events;

  std::string name() const;
  static std::optional<StreamFile> parse(std::string_view name);
  StreamFile tail() const { return {id, epoch, Kind::Tail}; }
};

inline std::string events_name(StreamId id) { return StreamFile{id}.name(); }
std::string stored_name(const FileHash& hash);
std::optional<FileHash> stored_hash(std::string_view name);

// Events and snapshots are this header and then blocks of whole records.
struct StreamHeader {
  static constexpr std::array<char, 8> kMagic{'s', 'k', 'i', 'd', 'l', 'e', 's', 's'};

  std::array<char, 8> magic = kMagic;
  uint32_t version = kFormatVersion;
  StreamId id = 0;
};

inline constexpr size_t kBlockSize = 256 * kKiB - 16;

struct BlockHeader {
  uint32_t stored_size;  // equal to `size` if the block is not compressed
  uint32_t size;
  uint64_t checksum;

  // A block is valid only in its own place.
  uint64_t checksum_of(Bytes stored, StreamId id, uint64_t offset) const {
    return hash_of(stored, (offset << 20 | size) ^ uint64_t{id} << 44);
  }
};

// N.tail is the block that is being filled. The recorder maps it, so it outlasts SIGKILL.
struct Tail {
  std::atomic<uint64_t> offset;  // where in N.events it belongs
  // The size of its whole records, and above that their chained hash.
  std::atomic<uint64_t> committed;
  std::array<std::byte, kBlockSize> bytes;
};

inline uint32_t chain(uint32_t hash, Bytes record) {
  return static_cast<uint32_t>(hash_of(record)) + hash * 31;
}

// Opens a regular file of the data directory for reading, or gives an errno. It follows no link.
Result<Fd, long> open_data_file(int directory, const std::string& name);

Error damaged(std::string_view name, std::string cause);
Error cannot_write(std::string_view name, long error);

// The limits that the program has set are not meant for the trace. These lift them for one call, and
// return its result.
long create_data_file(int directory, const std::string& name);
class FileSizeAllowance {
 public:
  explicit FileSizeAllowance(uint64_t size);

  // Otherwise writing that much would raise SIGXFSZ.
  bool granted() const { return granted_; }

 private:
  std::optional<LiftedLimit> lifted_;
  bool granted_ = true;
};

// Returns 0 or an errno.
long write_fully(int fd, Bytes bytes, uint64_t offset);

}  // namespace skidless::trace
