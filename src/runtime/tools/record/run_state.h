// The memory that all processes of a recording share. It starts as zeros, and any of them can be
// killed at any moment.
#pragma once

#include <span>

#include "common/trace/records.h"
#include "common/trace/session.h"
#include "runtime/sync/robust_lock.h"

namespace skidless::record {

using trace::FileId;

// A file or a piece of shared memory that some process has mapped.
struct Object {
  struct Stamp {
    uint64_t size = 0;
    uint64_t modified = 0;
    uint64_t changed = 0;

    bool operator==(const Stamp&) const = default;
  };

  // How a process finds what others have written. It only moves down this list while the object is mapped.
  enum class Tracking : uint8_t {
    Compared,
    Logged,
    Opaque,  // compared after all, since some writes cannot be logged
  };

  FileId id;
  std::atomic<uint32_t> mappers;
  // Its bytes can change while it is mapped.
  std::atomic<bool> is_live;
  // A process that does not map it has written to it.
  std::atomic<bool> has_stranger;
  // Live, and within reach of several processes. It stays so until the last of them has caught up.
  std::atomic<bool> is_contended;
  std::atomic<Tracking> tracking;
  std::atomic<uint64_t> stamps;  // see WriteStamps
  bool outside_was_searched;
  std::atomic<bool> is_stored;
  Stamp stamp;  // of the file, when it was stored
  trace::FileHash stored;
};

// Under --keep-last: that a stored file holds bytes of an object. See epochs.h.
struct FileUse {
  trace::FileHash stored;
  FileId object;
  trace::Epoch last_needed;
  bool is_taken;
};

// Whether an address space is running, and which news of the objects it has acted on.
struct alignas(64) Presence {
  static constexpr uint32_t kIdle = UINT32_MAX;

  std::atomic<sync::TaskKey> process;  // none if the entry is free
  std::atomic<uint32_t> seen;
  std::atomic<bool> is_forking;
};

// See memory_writes.h.
struct NotedWrite {
  int pid;
  GuestRange range;
};

struct RunState {
  static Result<RunState*> attach(int fd);

  // They divide the memory behind this structure.
  std::span<FileUse> file_uses();
  std::span<Object> objects();

  trace::RecordSession session;
  // Raised when a process may have to start taking turns with others.
  std::atomic<uint32_t> news;
  // Any process may be writing to another's memory, or its runtime to another's ring buffer.
  std::atomic<bool> all_take_turns;

  std::atomic<uint64_t> time_held;  // by chaos
  alignas(64) std::atomic<uint64_t> tickets;
  std::atomic<trace::StreamId> last_stream;
  std::atomic<uint64_t> last_unique;

  // Held by whoever runs, of all processes that share changing memory.
  alignas(64) sync::RobustLock shared_turn;
  std::atomic<uint64_t> shared_turns_taken;
  // See WriteStamps.
  std::atomic<uint64_t> stamp_time;
  std::atomic<uint64_t> stamp_cells_used;
  uint32_t noted_write_count;
  // Keeps the tickets in the order of the output. By channel.
  alignas(64) std::array<sync::RobustLock, 2> print_locks;
  sync::RobustLock objects_lock;

  // See epochs.h.
  sync::RobustLock epoch_lock;
  std::atomic<trace::Epoch> epoch;
  std::atomic<uint64_t> epoch_start;  // from the session's
  std::atomic<uint64_t> epoch_bytes;
  bool has_lost_a_file_use;

  // By a hash of the thread's id. See task_states.h.
  std::array<std::atomic<uint64_t>, 4096> awaiting_turn;

  std::array<NotedWrite, 1024> noted_writes;

  std::atomic<uint32_t> presences_used;
  std::array<Presence, 4096> presences;
};

}  // namespace skidless::record
