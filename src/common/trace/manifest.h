// The two JSON files of a trace. Each has a format version and a checksum.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "common/trace/layout.h"

namespace skidless::trace {

// trace.json, written before the program starts.
struct Manifest {
  std::string recorder;              // skidless's version
  std::vector<std::string> command;  // made printable
  int64_t started = 0;               // in seconds since 1970
  bool portable_cpu = false;
  std::vector<std::string> extensions;  // those that the program was shown
  std::optional<uint64_t> chaos_seed;
  uint32_t instruction_rules = 1;  // as run_shm::Tracing has them
};

// end.json, written once the first process has ended. A trace without one ends early.
struct Summary {
  int exit_status = 0;
  int signal = 0;
  std::string failure;  // why the recording stopped before the program did
  std::vector<std::string> warnings;
  // The least size of each file in the data directory. A daemon's can still grow.
  std::map<std::string, uint64_t> sizes;
  std::string killed_for;  // by a hunt
};

inline constexpr const char* kManifestName = "trace.json";
inline constexpr const char* kSummaryName = "end.json";

// `path` is the directory's, for messages.
Result<> write_manifest(int directory, const std::string& path, const Manifest& manifest);
Result<> write_summary(int directory, const std::string& path, const Summary& summary);
Result<Manifest> read_manifest(int directory, const std::string& path);
Result<std::optional<Summary>> read_summary(int directory, const std::string& path);

}  // namespace skidless::trace
