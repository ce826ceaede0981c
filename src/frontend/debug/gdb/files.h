#pragma once

#include <map>

#include "frontend/debug/core/target.h"
#include "frontend/debug/gdb/text.h"

namespace skidless::debug {

// The vFile packets. A debugger can read the files that the program has mapped, as the trace has stored
// them, and the list of its mappings. No name is ever looked up in the file system.
class Files {
 public:
  Files(Target& target, int directory) : target_(target), directory_(directory) {}

  std::string answer(Arguments arguments);

 private:
  Fd open_named(const std::string& path);
  std::string open(Arguments arguments);
  static std::string read(int fd, Arguments arguments);
  static std::string describe(int fd);

  Target& target_;
  int directory_;
  std::map<uint64_t, Fd> open_;
};

}  // namespace skidless::debug
