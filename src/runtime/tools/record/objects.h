// The run's table of mapped objects. It tells a process whether others can change what it has mapped,
// and which files are stored already.
#pragma once

#include <sys/stat.h>

#include <optional>

#include "runtime/tools/record/run_state.h"

namespace skidless::record {

// No device has these numbers.
inline constexpr uint64_t kAnonymousDevice = 0;
inline constexpr uint64_t kSegmentDevice = UINT64_MAX;
inline constexpr uint64_t kRingDevice = UINT64_MAX - 1;

inline FileId id_of(const struct stat& status) { return {status.st_dev, status.st_ino}; }

// Takes no lock.
Object* find_object(RunState& run, FileId id);

// Holds the table's lock while it lives.
class Objects {
 public:
  Objects(RunState& run, const sync::Self& self) : run_(run), lock_(run.objects_lock, self) {}

  // Null if the table is full.
  Object* hold(FileId id);
  void release(Object& object);
  // Its bytes are about to change.
  void make_live(Object& object, bool by_a_stranger);
  // For its last mapper, who has seen all changes.
  void calm(Object& object);

  std::optional<trace::FileHash> stored_copy(const Object& object, const struct stat& status) const;
  void note_stored(Object& object, const struct stat& status, const trace::FileHash& hash);

  // Whether other processes must hear of what these have done.
  bool has_news() const { return has_news_; }

 private:
  void reconsider(Object& object);

  RunState& run_;
  sync::RobustLockGuard lock_;
  bool has_news_ = false;
};

}  // namespace skidless::record
