#include "frontend/launch/path_search.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

namespace skidless::launch {
namespace {

constexpr const char* kDefaultSearchPath = "/bin:/usr/bin";

Error cannot_run(const std::string& name, std::string cause, std::string remedy, int status) {
  return {fmt::format("cannot run '{}'", name), std::move(cause), std::move(remedy), status};
}

}  // namespace

Result<std::string> find_program(const std::string& name, const char* search_path) {
  if (name.empty()) return cannot_run(name, "the name is empty", "name a program", kNotFoundStatus);
  if (name.find('/') != std::string::npos) return name;

  std::string unusable;
  const std::string_view directories = search_path != nullptr ? search_path : kDefaultSearchPath;
  for (size_t start = 0; start <= directories.size();) {
    const size_t colon = std::min(directories.find(':', start), directories.size());
    const std::string_view directory = directories.substr(start, colon - start);
    start = colon + 1;

    std::string path = directory.empty() ? name : fmt::format("{}/{}", directory, name);
    struct stat file {};
    if (stat(path.c_str(), &file) != 0) continue;
    if (S_ISREG(file.st_mode) && faccessat(AT_FDCWD, path.c_str(), X_OK, AT_EACCESS) == 0) return path;
    if (unusable.empty()) unusable = path;
  }
  if (!unusable.empty()) {
    return cannot_run(name, fmt::format("{} is not an executable file", unusable),
                      "make it one (chmod +x), or give the program's path", kCannotExecuteStatus);
  }
  const bool is_here = access(name.c_str(), X_OK) == 0;
  return cannot_run(name, "no directory in PATH has a program of that name",
                    is_here ? fmt::format("write ./{} for the one in this directory", name)
                            : "check the spelling, or give the program's path",
                    kNotFoundStatus);
}

Result<> check_program(const std::string& name, const char* search_path) {
  const auto path = find_program(name, search_path);
  if (!path) return path.error();
  if (faccessat(AT_FDCWD, path->c_str(), X_OK, AT_EACCESS) == 0) return {};
  if (errno == ENOENT) return cannot_run(name, describe_errno(errno), "check the path", kNotFoundStatus);
  return cannot_run(name, describe_errno(errno), "make it executable (chmod +x)", kCannotExecuteStatus);
}

}  // namespace skidless::launch
