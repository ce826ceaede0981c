#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace skidless::test {

// The built front end.
std::string skidless_path();

// A path in the source tree, such as "tests/guests/red_zone.c".
std::string source_path(std::string_view relative);

// Throws if the file cannot be read.
std::string read_file(const std::string& path);

// A new directory that every user may enter. It goes, with all that it holds, when this object does.
class TempDir {
 public:
  TempDir();
  TempDir(const TempDir&) = delete;
  TempDir& operator=(const TempDir&) = delete;
  ~TempDir();

  const std::string& path() const { return path_; }
  std::string operator/(std::string_view name) const { return path_ + "/" + std::string(name); }

  // Each makes the file `name`, and the directories above it, and returns its path.
  std::string write(std::string_view name, std::string_view content, unsigned mode = 0644) const;
  std::string compile(std::string_view name, std::string_view c_source, std::string_view flags = "") const;
  // A static program without libc, so its counts can be worked out from `body`, which is its _start.
  std::string assemble(std::string_view name, std::string_view body, std::string_view flags = "") const;

 private:
  std::string build(std::string_view name, const std::string& source, std::string_view flags) const;

  std::string path_;
};

}  // namespace skidless::test
