#pragma once

#include <string>
#include <utility>

#include "base/result.h"
#include "perf/event_codes.h"

namespace skidless::cli {

// A temporary folder with the files by which clients find our PMU: see perf/system_files.h.
class StandInFolder {
 public:
  static Result<StandInFolder> create(perf::Vendor vendor);

  StandInFolder(StandInFolder&& other) noexcept : path_(std::exchange(other.path_, {})) {}
  StandInFolder& operator=(StandInFolder&&) = delete;
  ~StandInFolder();

  const std::string& path() const { return path_; }

 private:
  explicit StandInFolder(std::string path) : path_(std::move(path)) {}

  std::string path_;
};

}  // namespace skidless::cli
