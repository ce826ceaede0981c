// Finds the functions that a user has named, in each file that a run maps.
#pragma once

#include <set>

#include "common/run_shm/run_shm.h"
#include "frontend/profile/modules.h"

namespace skidless::profile {

class FunctionSearch {
 public:
  // In a pattern, `*` and `?` are wildcards. If `is_lenient`, it may leave out a C++ function's parameters
  // and return type, and it finds the compiler's clones too.
  FunctionSearch(const std::vector<std::string>& patterns, bool is_lenient);

  // Their offsets in the file.
  const std::set<uint64_t>& entries_in(const Modules& modules, ModuleId module);
  // Of each pattern that has found nothing, and each file that is out of reach.
  std::vector<run_shm::Note> notes() const;

 private:
  struct Pattern {
    std::string text;
    std::string for_fnmatch;
    bool has_matched = false;
  };

  bool matches(const std::string& name);

  std::vector<Pattern> patterns_;
  bool is_lenient_;
  std::map<ModuleId, std::set<uint64_t>> entries_;
  std::vector<std::string> go_programs_;
};

}  // namespace skidless::profile
