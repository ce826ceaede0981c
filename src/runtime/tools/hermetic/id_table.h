// Process and thread ids as the guest sees them. They are given out in order, from a range that the
// kernel never uses, so an id from outside the run needs no translation and cannot be mistaken.
#pragma once

#include <array>
#include <cstddef>

#include "runtime/tools/hermetic/time.h"

namespace skidless::hermetic {

class IdTable {
 public:
  // The front end, its process group and its session. Some of them may be one to the kernel.
  static constexpr int kCaller = 5'000'000;
  static constexpr int kCallersGroup = kCaller + 1;
  static constexpr int kCallersSession = kCaller + 2;

  // It outlives its process, whose parent may still ask.
  struct Entry {
    int real;
    int parent;
    uint32_t timers_made;
    Nanos started;
    Nanos cpu_time;
    Nanos childrens_cpu_time;
  };

  static bool is_virtual(int id) { return id >= kCaller && id < kCaller + kIds; }

  int take(const auto& is_in_use) {
    int id = 0;
    do {
      id = kFirst + taken_++ % (kIds - (kFirst - kCaller));
    } while (taken_ >= kIds - (kFirst - kCaller) && is_in_use(id));
    entry(id) = {};
    return id;
  }
  Entry& entry(int id) { return entries_[id - kCaller]; }
  void bind(int id, int real) {
    entry(id).real = real;
    by_real_[real] = id;
  }

  // A negative id names a group. An unknown one stays as it is.
  int real(int id) const {
    if (id < 0 && id > -(kCaller + kIds)) return -real(-id);
    return is_virtual(id) && entries_[id - kCaller].real != 0 ? entries_[id - kCaller].real : id;
  }
  int shown(int real_id) const {
    return real_id > 0 && real_id < kRealIds && by_real_[real_id] != 0 ? by_real_[real_id] : real_id;
  }
  int shown_group(int real_id) const {
    return real_id == entries_[kCallersGroup - kCaller].real ? kCallersGroup : shown(real_id);
  }
  int shown_session(int real_id) const {
    return real_id == entries_[kCallersSession - kCaller].real ? kCallersSession : shown(real_id);
  }

 private:
  static constexpr int kFirst = kCaller + 3;
  static constexpr int kIds = 1'000'000;
  static constexpr int kRealIds = 1 << 22;  // PID_MAX_LIMIT

  size_t taken_;
  std::array<Entry, kIds> entries_;
  std::array<int, kRealIds> by_real_;
};

}  // namespace skidless::hermetic
