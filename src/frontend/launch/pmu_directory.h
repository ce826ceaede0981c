#pragma once

#include <optional>
#include <string>
#include <utility>

#include "base/fd.h"
#include "common/perf/cpu_model.h"

namespace skidless::launch {

// A temporary directory with the files by which clients find our PMU: see common/perf/system_files.h.
class PmuDirectory {
 public:
  // Null if there is no room in TMPDIR, /tmp or /dev/shm.
  static std::optional<PmuDirectory> create(const perf::CpuModel& cpu);

  PmuDirectory(PmuDirectory&& other) noexcept
      : path_(std::exchange(other.path_, {})), lock_(std::move(other.lock_)) {}
  PmuDirectory& operator=(PmuDirectory&&) = delete;
  ~PmuDirectory();

  const std::string& path() const { return path_; }

 private:
  PmuDirectory(std::string path, Fd lock) : path_(std::move(path)), lock_(std::move(lock)) {}

  std::string path_;
  Fd lock_;
};

}  // namespace skidless::launch
