// A trace as the front end sees it.
#pragma once

#include "common/trace/manifest.h"
#include "common/trace/shared_files.h"
#include "common/trace/window.h"

namespace skidless::trace {

// Removes the files of the trace at `top`, and then `path`. Returns 0 or an errno.
long remove_trace(int top, const std::string& path);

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
  // A directory, a packed trace, or the name of one in the default place. Without a path, the newest there.
  // It checks that no file is missing or truncated.
  static Result<Directory> open(const std::optional<std::string>& path);
  // The paths of the traces in the default place, oldest first.
  static Result<std::vector<std::string>> list();
  // Deletes a trace's directory, even a damaged one's.
  static Result<> remove_named(const std::string& name);

  SharedFiles shared_files() const;
  static void prune_shared_files();
  Result<> pack(const std::string& path) const;

  // Adds the sizes of the files to `summary`, and writes it.
  Result<> finish(Summary summary);
  // Deletes the trace.
  void remove() { remove_trace(top_.get(), path_); }

  const std::string& path() const { return path_; }
  int data() const { return data_.get(); }
  const Manifest& manifest() const { return manifest_; }
  const Window& window() const { return window_; }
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
  Fd lease_;  // if it was packed
  Fd top_;
  Fd data_;
  Window window_;
  Manifest manifest_;
  std::optional<Summary> summary_;
};

}  // namespace skidless::trace
