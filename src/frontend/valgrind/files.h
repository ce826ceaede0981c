// What Callgrind or Cachegrind would leave behind: a profile for each process, and a log.
#pragma once

#include "common/counts/geometry.h"
#include "frontend/profile/modules.h"
#include "frontend/profile/parts.h"
#include "frontend/profile/profile.h"

namespace skidless::valgrind {

struct Settings {
  bool is_callgrind = false;
  bool traces_children = false;
  bool is_quiet = false;
  bool simulates_caches = false;
  bool simulates_branches = false;
  bool separates_threads = false;
  bool dumps_lines = true;
  bool dumps_instructions = false;
  bool compresses_strings = true;
  // L2 stands for Valgrind's last level.
  counts::Geometry geometry;
  // For file_name. Without the second, the log has an empty path.
  std::string out_file;
  std::optional<std::string> log_file;
};

// Each is spelt as Valgrind's files have it.
std::vector<counts::NamedEvent> events_for(const Settings& settings);

// By path. `caveats` go into the log.
std::map<std::string, std::string> files_of(const Settings& settings, const profile::Profile& profile,
                                            const profile::Parts& parts, const profile::Modules& modules,
                                            std::span<const std::string> caveats);

}  // namespace skidless::valgrind
