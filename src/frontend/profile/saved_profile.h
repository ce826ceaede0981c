// A finished profile at the end of its perf.data, where perf does not look. It has all names, so it needs
// none of the program's files. docs/guide/report.md describes the format.
#pragma once

#include <deque>

#include "base/result.h"
#include "frontend/profile/profile.h"

namespace skidless::profile {

// `remarks` is the paragraph that follows the table.
std::vector<std::byte> saved_form(const Profile& profile, const std::string& remarks);

class SavedProfile {
 public:
  static Result<std::unique_ptr<SavedProfile>> read(const std::string& path);
  // Null if the bytes make no sense. They are what saved_form compresses.
  static std::unique_ptr<SavedProfile> decode(std::span<const std::byte> bytes);

  const Profile& profile() const { return *profile_; }
  const std::string& remarks() const { return remarks_; }

 private:
  std::deque<CallTree> trees_;
  Arcs arcs_;
  std::shared_ptr<Profile> profile_;
  std::string remarks_;
};

}  // namespace skidless::profile
