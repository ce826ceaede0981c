// What the front end and the processes of one recording or replay tell each other. Each lies at the
// start of the memory that run_shm::Tracing names, and the runtime keeps its own state behind it.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include "base/units.h"
#include "common/trace/position.h"
#include "common/trace/shared_files.h"

namespace skidless::trace {

struct FileId {
  uint64_t device = 0;
  uint64_t inode = 0;

  auto operator<=>(const FileId&) const = default;
};

// At most one is nonzero.
struct KeepLast {
  uint64_t nanoseconds = 0;
  uint64_t bytes = 0;

  explicit operator bool() const { return nanoseconds != 0 || bytes != 0; }
};

struct RecordSession {
  static constexpr uint64_t kMinMemory = 512 * kKiB;
  static constexpr uint64_t kMemory = 32 * kMiB;
  // Enough for 4 GiB of shared pages that are written. It takes memory only as it is used.
  static constexpr uint64_t kStamps = 256 * kMiB;

  uint64_t memory_size = 0;
  uint64_t stamps_size = 0;  // behind that memory
  int64_t started = 0;       // in seconds since 1970
  // The program's stdout and stderr, which a replay prints again. An inode of 0 matches nothing.
  std::array<FileId, 2> printed;
  // An errno, once any process has failed to write. Then all stop recording, and the program runs on.
  std::atomic<int> failure = 0;

  SharedFiles shared_files;
  KeepLast keep_last;
  bool has_chaos = false;
  bool injects_faults = false;
  uint64_t chaos_seed = 0;
  uint64_t start_time = 0;  // on the monotonic clock

  std::atomic<int> first_pid = 0;
  std::atomic<bool> has_timers = false;
  // The events so far.
  alignas(64) std::atomic<uint64_t> sequence = 0;
  // With chaos: the threads that will go on without another's help.
  std::atomic<int> awake = 0;
};

// Where `trace cut` stops a replay.
struct Cut {
  static constexpr Epoch kEpoch = 1;

  Position position;
  uint64_t sequence = 0;  // of its event, for the other streams
  int directory = -1;     // the new trace's data
};

struct ReplaySession {
  static constexpr uint64_t kMemory = 512 * kKiB;

  int supervisor = 0;     // the parent of all processes of the replay
  int failed_status = 0;  // as wait gave it, of the first that failed
  bool is_silent = false;
  std::optional<Cut> cut;
  // How the first process ended, once `has_ending` is set.
  bool has_ending = false;
  int first_pid = 0;
  int status = 0;
  int signal = 0;
  // Its stream just stops.
  bool first_is_cut_short = false;
  // Set by the first process that fails. It alone says why.
  std::atomic<bool> has_failed = false;
};

}  // namespace skidless::trace
