#pragma once

#include <optional>
#include <string>
#include <vector>

#include "common/run_shm/run_shm.h"
#include "common/trace/directory.h"
#include "common/trace/session.h"
#include "frontend/launch/launch.h"
#include "frontend/launch/session_memory.h"

namespace skidless::launch {

struct RecordOptions {
  std::vector<std::string> command;
  std::optional<std::string> path;
  bool portable_cpu = false;
  std::optional<uint64_t> chaos_seed;
  bool injects_faults = false;
  trace::KeepLast keep_last;
  run_shm::CodeCacheSettings code_cache;
};

struct Recorded {
  report::Ending ending;
  // None if the program could not start. The runtime has said why.
  std::optional<trace::Directory> trace;
  std::vector<std::string> warnings;
  std::optional<Error> failure;  // why the trace ends before the program did
};

using RecordSession = SessionMemory<trace::RecordSession>;
Result<RecordSession> create_record_session();

// Runs the command as run_under_runtime does, and writes its trace.
Result<Recorded> record_command(const RecordOptions& options, const RecordSession& session);

}  // namespace skidless::launch
