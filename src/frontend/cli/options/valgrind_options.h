// The options of Valgrind, Callgrind and Cachegrind that skidless takes.
#pragma once

#include "frontend/cli/subcommand.h"
#include "frontend/profile/session.h"
#include "frontend/valgrind/files.h"

namespace skidless::cli {

class ValgrindOptions {
 public:
  struct Read {
    valgrind::Settings settings;
    profile::ProfileRequest request;
    int log_fd;
  };

  std::vector<Option> options();
  Result<Read> read();

 private:
  Result<> read_tool(valgrind::Settings& settings);
  Result<> read_switches(Read& read);
  Result<counts::Geometry> read_caches();

  std::map<std::string, std::optional<std::string>> values_;
  std::vector<std::string> toggles_;
  bool quiet_ = false;
  bool verbose_ = false;
};

}  // namespace skidless::cli
