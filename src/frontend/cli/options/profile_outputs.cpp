#include "frontend/cli/options/profile_outputs.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <set>

#include "frontend/profile/formats.h"

namespace skidless::cli {
namespace {

Error cannot_write_profile(const std::string& path, std::string cause) {
  return {.what = fmt::format("cannot write to '{}'", path),
          .cause = std::move(cause),
          .remedy = "name a file that can be written with -o, or use -o /dev/null"};
}

// Samples can hold the program's stack, so the file is its owner's alone, as perf's is.
Result<Fd> create_perf_data(const std::string& path) {
  constexpr const char* kNoStream = "perf.data cannot go to a pipe or a terminal";
  struct stat old {};
  const bool exists = stat(path.c_str(), &old) == 0;
  if (path == "-" || (exists && S_ISFIFO(old.st_mode))) return cannot_write_profile(path, kNoStream);
  if (exists && access(path.c_str(), W_OK) != 0) return cannot_write_profile(path, describe_errno(errno));
  if (exists && S_ISREG(old.st_mode) && old.st_size != 0) {
    // A link stays a link.
    std::error_code ignored;
    const std::string file = std::filesystem::canonical(path, ignored);
    if (rename(file.c_str(), (file + ".old").c_str()) != 0)
      return cannot_write_profile(path,
                                  fmt::format("it cannot become '{}.old': {}", file, describe_errno(errno)));
  }
  Fd fd(sys::call(SYS_open, path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC | O_NOCTTY | O_NONBLOCK, 0600));
  if (!fd) return cannot_write_profile(path, describe_errno(fd.get()));
  if (lseek(fd.get(), 0, SEEK_CUR) < 0) return cannot_write_profile(path, kNoStream);
  return fd;
}

// So that the command that we suggest can be pasted.
std::string as_shell_word(const std::string& path) {
  const auto is_plain = [](unsigned char letter) {
    return std::isalnum(letter) != 0 || std::strchr("._/+-", letter) != nullptr;
  };
  if (std::ranges::all_of(path, is_plain)) return path;
  std::string word = "'";
  for (const char letter : printable(path)) word += letter == '\'' ? "'\\''" : std::string(1, letter);
  return word + "'";
}

}  // namespace

std::array<ProfileOutputs::Format, 3> ProfileOutputs::known_formats() {
  return {{{profile::flame_graph, "a browser"},
           {profile::folded_stacks, "speedscope"},
           {profile::callgrind, "kcachegrind or callgrind_annotate"}}};
}

std::vector<Option> ProfileOutputs::options() {
  return {{"-o,--output", "FILE", "Write the samples to FILE, for report and perf (default: perf.data)",
           &perf_data_},
          {"--flamegraph", "FILE", "Write an interactive flame graph, as SVG", &formats_[0].path},
          {"--folded", "FILE", "Write folded stacks, for speedscope and other viewers", &formats_[1].path},
          {"--callgrind", "FILE", "Write the callgrind format, for KCachegrind", &formats_[2].path}};
}

Result<> ProfileOutputs::check_distinct() const {
  std::vector<std::string> paths{perf_data_path()};
  for (const Format& format : formats_) {
    if (format.path) paths.push_back(*format.path);
  }
  std::set<std::filesystem::path> files;
  for (const std::string& path : paths) {
    std::error_code error;
    const auto file = std::filesystem::weakly_canonical(std::filesystem::absolute(path, error), error);
    if (error || std::filesystem::is_other(file, error) || files.insert(file).second) continue;
    return Error{.what = fmt::format("cannot write two outputs to '{}'", path),
                 .cause = "one would overwrite the other",
                 .remedy = "give each a file of its own"};
  }
  return {};
}

Result<Fd> ProfileOutputs::open() {
  if (const auto distinct = check_distinct(); !distinct) return distinct.error();
  for (Format& format : formats_) {
    if (!format.path) continue;
    auto output = *format.path == "-" ? Output::stream(STDOUT_FILENO) : Output::file(*format.path);
    if (!output) return output.error();
    format.output.emplace(std::move(*output));
  }
  return create_perf_data(perf_data_path());
}

Result<> ProfileOutputs::write(const profile::Profile& profile) {
  Result<> first;
  for (Format& format : formats_) {
    if (!format.output) continue;
    if (auto written = format.output->write(format.text_of(profile)); first) first = std::move(written);
  }
  return first;
}

void ProfileOutputs::close() {
  for (Format& format : formats_) format.output.reset();
}

std::string ProfileOutputs::advice(const profile::Profile& profile) const {
  std::string text;
  if (const std::string path = perf_data_path(); saves_profile()) {
    text = fmt::format(" Wrote {}. For more, run: skidless report{} --top-down, --bottom-up or --source\n",
                       printable(path), perf_data_ ? " " + as_shell_word(path) : "");
  }
  bool has_others = false;
  for (const Format& format : formats_) {
    if (format.path && format.path != "-")
      text += fmt::format(" Wrote {}, for {}.\n", printable(*format.path), format.viewer);
    has_others |= format.path.has_value();
  }
  if (has_others) return text;
  return text + (profile.has_stacks || profile.arcs != nullptr
                     ? " For a flame graph, add --flamegraph FILE.svg.\n"
                     : "");
}

}  // namespace skidless::cli
