// The virtual times at which the run last used each System V queue, semaphore set and segment.
#pragma once

#include <algorithm>
#include <array>

#include "runtime/tools/hermetic/time.h"

namespace skidless::hermetic {

struct IpcObject {
  enum class Kind : uint8_t { None, Queue, Semaphores, Segment, PosixQueue, RecordLocks };

  Kind kind = Kind::None;
  uint64_t id = 0;  // a POSIX queue's inode

  bool operator==(const IpcObject&) const = default;
};

class IpcTable {
 public:
  // Each is 0 if the run has not done that.
  struct Entry {
    IpcObject object;
    Nanos changed = 0;
    Nanos sent = 0;  // or operated on
    Nanos received = 0;
  };

  // A new one takes the place of the oldest.
  Entry& entry(IpcObject object) {
    Entry* const end = entries_.begin() + std::min(added_, entries_.size());
    Entry* const found = std::ranges::find(entries_.begin(), end, object, &Entry::object);
    return found != end ? *found : entries_[added_++ % entries_.size()] = {object};
  }

 private:
  size_t added_;
  std::array<Entry, 1024> entries_;
};

}  // namespace skidless::hermetic
