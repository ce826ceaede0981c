// Reading to the end, with any function that makes the syscall. The runtime has no libc streams.
#pragma once

#include <dirent.h>
#include <fcntl.h>

#include <array>
#include <cstring>
#include <span>
#include <string>
#include <vector>

#include "base/fd.h"
#include "base/text.h"
#include "base/units.h"

namespace skidless {

// `read(buffer, size)` returns what the syscall does. Returns 0 or an errno, which is EFBIG past `max_size`.
template <typename Read>
long append_all(std::string& text, Read read, size_t max_size = SIZE_MAX) {
  std::array<char, 4 * kPageSize> piece;
  long size = 0;
  while ((size = read(piece.data(), piece.size())) > 0) {
    if (text.append(piece.data(), size).size() > max_size) return -EFBIG;
  }
  return size;
}

inline long append_file(std::string& text, const char* path, size_t max_size = SIZE_MAX) {
  const Fd file(sys::call(SYS_open, path, O_RDONLY | O_CLOEXEC | O_NOCTTY));
  const auto read = [&](char* buffer, size_t size) { return sys::call(SYS_read, file.get(), buffer, size); };
  return file ? append_all(text, read, max_size) : file.get();
}

struct DirectoryEntry {
  std::string_view name;
  uint64_t inode;
  uint8_t type;
  std::span<const char> record;
};

// For what getdents64 has stored, or with `is_old` getdents, which has the type behind the name. False if
// that is malformed.
template <typename Take>
bool for_each_directory_record(std::span<const char> records, bool is_old, Take take) {
  const size_t name_offset = is_old ? offsetof(dirent64, d_type) : offsetof(dirent64, d_name);
  for (dirent64 head; records.size() > name_offset; records = records.subspan(head.d_reclen)) {
    std::memcpy(&head, records.data(), offsetof(dirent64, d_name));
    if (head.d_reclen <= name_offset || head.d_reclen > records.size()) return false;
    const auto record = records.first(head.d_reclen);
    take(DirectoryEntry{text_of(record.subspan(name_offset)), head.d_ino,
                        is_old ? static_cast<uint8_t>(record.back()) : head.d_type, record});
  }
  return records.empty();
}

// `getdents(buffer, size)` returns what getdents64 does. Returns 0 or an errno.
template <typename Getdents, typename Take>
long for_each_directory_entry(Getdents getdents, Take take) {
  std::vector<char> buffer(32 * kKiB);
  long size = 0;
  while ((size = getdents(buffer.data(), buffer.size())) > 0)
    for_each_directory_record(std::span(buffer).first(size), false, take);
  return size;
}

template <typename Take>
long for_each_directory_entry(const Fd& directory, Take take) {
  const auto getdents = [&](char* buffer, size_t size) {
    return sys::call(SYS_getdents64, directory.get(), buffer, size);
  };
  return for_each_directory_entry(getdents, take);
}

}  // namespace skidless
