// The files that `skidless profile` writes. All are opened before the program starts.
#pragma once

#include "frontend/cli/output.h"
#include "frontend/cli/subcommand.h"
#include "frontend/profile/profile.h"

namespace skidless::cli {

class ProfileOutputs {
 public:
  std::vector<Option> options();

  // Changes no file, unless all of them can be written. Returns the new perf.data.
  Result<Fd> open();
  // Writes all that it can, and returns the first error.
  Result<> write(const profile::Profile& profile);
  // Removes the new files that have not been written.
  void close();

  bool saves_profile() const { return perf_data_path() != "/dev/null"; }
  bool shows_stacks() const { return saves_profile() || formats_[0].path || formats_[1].path; }
  std::string perf_data_path() const { return perf_data_.value_or("perf.data"); }
  // Names the files, and how to look at each.
  std::string advice(const profile::Profile& profile) const;

 private:
  struct Format {
    std::string (*text_of)(const profile::Profile&);
    std::string_view viewer;
    std::optional<std::string> path;
    std::optional<Output> output;
  };

  Result<> check_distinct() const;

  std::optional<std::string> perf_data_;
  std::array<Format, 3> formats_ = known_formats();

  static std::array<Format, 3> known_formats();
};

}  // namespace skidless::cli
