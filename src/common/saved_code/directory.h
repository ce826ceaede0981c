// The directory of saved translations. An entry is a file that is named by its key, appears whole, and is
// never changed. The runtime calls this too, so it makes raw system calls, and none of them waits for a lock.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/fd.h"
#include "base/result.h"
#include "common/saved_code/location.h"

namespace skidless::saved_code {

using Key = uint64_t;

struct OpenEntry {
  Fd file;
  uint64_t size;
  // Any change to the file changes this. Zero if the file is so new that the clock might not show it.
  uint64_t stamp;
};

// Some bytes of an entry. Any gap before them reads as zeros.
struct Part {
  uint64_t offset;
  std::span<const std::byte> bytes;
};

struct Listed {
  std::string name;
  uint64_t bytes;  // on the disk
  int64_t last_use;
};

class Directory {
 public:
  // Fails, with the reason, unless the directory is this user's and nobody else can write to it.
  static Result<Directory, std::string> open(const char* path, uint64_t max_bytes);
  static std::optional<Directory> open(const Location& location);

  uint64_t inode() const { return inode_; }

  // Only if nobody else can have written it. Whether it is whole is for the caller to check.
  std::optional<OpenEntry> read(Key key) const;
  // So that a run checks each entry once.
  bool is_checked(const OpenEntry& entry) const;
  void note_checked(const OpenEntry& entry) const;
  // 0 if there is none.
  uint64_t size_of(Key key) const;
  // Replaces the entry, and makes room by removing those that were used longest ago. The parts are in order.
  bool write(Key key, std::span<const Part> parts) const;
  void remove(Key key) const;

  // The entries, and what killed writers have left.
  std::vector<Listed> list() const;
  // Returns the first errno.
  long clear() const;

 private:
  Directory(Fd directory, uint64_t inode, uint64_t max_bytes)
      : directory_(std::move(directory)), inode_(inode), max_bytes_(max_bytes) {}

  void make_room(uint64_t bytes) const;
  uint64_t trim_to(uint64_t bytes) const;

  Fd directory_;
  uint64_t inode_;
  uint64_t max_bytes_;
  bool read_only_ = false;
  std::span<uint64_t> checked_;
};

}  // namespace skidless::saved_code
