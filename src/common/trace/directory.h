// A trace as the front end sees it.
#pragma once

#include "common/trace/manifest.h"

namespace skidless::trace {

class Directory {
 public:
  // Makes a trace at `path`, which must not exist or else be an empty directory. Without a path, it goes
  // under $XDG_DATA_HOME/skidless and is named after `program`.
  static Result<Directory> create(const std::optional<std::string>& path, std::string_view program,
                                  Manifest manifest);
  // The same place, with nothing in it yet.
  static Result<std::string> reserve(const std::optional<std::string>& path, std::string_view program);
  // `to` is an empty directory, but for `from`.
  static Result<> move(const std::string& from, const std::string& to);
  // Without a path, the newest of those. It checks that no file is missing or truncated.
  static Result<Directory> open(const std::optional<std::string>& path);

  // Adds the sizes of the files to `summary`, and writes it.
  Result<> finish(Summary summary);
  // Deletes the trace.
  void remove();

  const std::string& path() const { return path_; }
  int data() const { return data_.get(); }
  const Manifest& manifest() const { return manifest_; }
  const std::optional<Summary>& summary() const { return summary_; }

  // Empty if it does not. The first process's stream has no end if that was killed.
  std::string why_it_ends_early(bool first_is_cut_short) const;

  struct Contents {
    // Both in order.
    std::vector<StreamId> streams;
    std::vector<FileHash> stored_files;
    uint64_t stream_bytes = 0;
    uint64_t stored_bytes = 0;
  };
  Contents contents() const;
  Result<> verify_stored_files() const;

 private:
  explicit Directory(std::string path) : path_(std::move(path)) {}

  Result<> open_top();
  Result<> open_data();
  std::map<std::string, uint64_t> data_sizes() const;
  Result<> check_sizes() const;

  std::string path_;
  Fd top_;
  Fd data_;
  Manifest manifest_;
  std::optional<Summary> summary_;
};

}  // namespace skidless::trace
