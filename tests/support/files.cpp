#include "support/files.h"

#include <fmt/core.h>

#include <cstdlib>
#include <fstream>
#include <sstream>
#include <stdexcept>

#include "support/process.h"

namespace skidless::test {

namespace fs = std::filesystem;

std::string skidless_path() { return SKIDLESS_BUILD_DIR "/bin/skidless"; }

std::string source_path(std::string_view relative) { return SKIDLESS_SOURCE_DIR "/" + std::string(relative); }

std::string read_file(const std::string& path) {
  const std::ifstream file(path, std::ios::binary);
  if (!file) throw std::runtime_error("cannot read " + path);
  std::ostringstream content;
  content << file.rdbuf();
  return content.str();
}

TempDir::TempDir() : path_(fs::temp_directory_path() / "skidless-test-XXXXXX") {
  if (mkdtemp(path_.data()) == nullptr) throw std::runtime_error("cannot make " + path_);
  fs::permissions(path_, static_cast<fs::perms>(0755));
}

TempDir::~TempDir() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

std::string TempDir::write(std::string_view name, std::string_view content, unsigned mode) const {
  std::string path = *this / name;
  fs::create_directories(fs::path(path).parent_path());
  if (!(std::ofstream(path, std::ios::binary) << content << std::flush)) {
    throw std::runtime_error("cannot write " + path);
  }
  fs::permissions(path, static_cast<fs::perms>(mode));
  return path;
}

std::string TempDir::compile(std::string_view name, std::string_view c_source, std::string_view flags) const {
  return build(name, write(fmt::format("{}.c", name), c_source), fmt::format("-O1 -pthread {}", flags));
}

std::string TempDir::assemble(std::string_view name, std::string_view body, std::string_view flags) const {
  const std::string source =
      write(fmt::format("{}.S", name), fmt::format(".globl _start\n_start:\n{}\n", body));
  return build(name, source, fmt::format("-nostdlib -static {}", flags));
}

std::string TempDir::build(std::string_view name, const std::string& source, std::string_view flags) const {
  std::string program = *this / name;
  const Outcome gcc = run({"sh", "-c", fmt::format(R"(gcc "$1" -o "$2" {})", flags), "sh", source, program});
  if (gcc.exit_status != 0) throw std::runtime_error(fmt::format("cannot build {}:\n{}", source, gcc.err));
  return program;
}

}  // namespace skidless::test
