#pragma once

#include <string>
#include <string_view>
#include <utility>

#include "base/fd.h"
#include "base/result.h"
#include "frontend/report/stat_report.h"

namespace skidless::cli {

// Where a result goes. It is opened before the program starts, so that a mistake costs no run, and a
// file stays as it was unless `write` is called.
class Output {
 public:
  static Result<Output> file(const std::string& path);
  // STDOUT_FILENO or STDERR_FILENO.
  static Result<Output> stream(int fd);

  Output(Output&& other) noexcept
      : fd_(std::move(other.fd_)),
        name_(std::move(other.name_)),
        kind_(std::exchange(other.kind_, Kind::Stream)),
        early_error_(other.early_error_) {}
  Output& operator=(Output&&) = delete;
  ~Output();

  // For text that comes while the program runs. A failure is told by `write`.
  void write_early(std::string_view text);
  // Call it once, with all of the rest.
  Result<> write(std::string_view text);

 private:
  enum class Kind { Stream, OldFile, NewFile };

  Output(Fd fd, std::string name, Kind kind) : fd_(std::move(fd)), name_(std::move(name)), kind_(kind) {}
  long empty_file();

  Fd fd_;
  std::string name_;
  Kind kind_;
  long early_error_ = 0;
};

// In characters: $COLUMNS, or else that of the terminal at `fd`, or else a usual one.
size_t width_for(int fd);

// How to end, given how the program did and whether its report could be written.
Result<report::Ending> ending_after(const Result<>& written, report::Ending program);

// For a subcommand whose whole work is to print `text` on stdout.
Result<report::Ending> print_and_end(std::string_view text);

}  // namespace skidless::cli
