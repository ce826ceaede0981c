// The traces of one user share their copies of programs and libraries, by hard links. Each trace stays whole
// by itself, and the directory of shared files can be deleted at any time.
//
// It has a link to each HASH.file, and a symbolic link to that for each original, named by its identity and
// times.
#pragma once

#include <sys/stat.h>

#include <climits>

#include "common/trace/layout.h"

namespace skidless::trace {

// It can be copied to another process.
class SharedFiles {
 public:
  // Makes the directory. Nothing is shared unless that is ours alone, and on the file system of `directory`.
  static SharedFiles open(const std::string& path, int directory);

  // Links the shared copy of `original` into a trace, if there is one.
  std::optional<FileHash> take(int directory, const struct stat& original) const;
  // For a trace that has just stored it. `unique` is as for store_file.
  void offer(int directory, const struct stat& original, const FileHash& hash, uint64_t unique) const;
  // Removes the copies that no trace has any more.
  static void prune(const std::string& path);

 private:
  bool is_worth_sharing(const struct stat& original) const;
  std::string path_of(std::string_view name) const;
  std::string key_path(const struct stat& original) const;

  std::array<char, PATH_MAX> path_{};
  // A device can have another number after a restart, and a crash can have damaged a copy.
  uint64_t boot_ = 0;
};

}  // namespace skidless::trace
