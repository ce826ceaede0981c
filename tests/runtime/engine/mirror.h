#pragma once

#include <string>
#include <vector>

#include "engine.h"
#include "tracee.h"

namespace skidless::engine::test {

// A copy of a traced child's memory in this process, at the same addresses. It lets the engine run
// any program without a loader or a kernel: the child makes the system calls.
class Mirror {
 public:
  Mirror(const Tracee& tracee, Engine& engine) : tracee_(tracee), engine_(engine) { update(); }
  Mirror(const Mirror&) = delete;
  Mirror& operator=(const Mirror&) = delete;
  ~Mirror();

  // Takes over the child's mappings and what they hold.
  void update();
  // Says where the writable memory first differs from the child's. Empty if nowhere.
  std::string difference() const;

 private:
  struct Area {
    GuestRange range;
    int protection = 0;

    bool operator==(const Area&) const = default;
  };

  std::vector<Area> child_areas() const;
  void copy(GuestRange range) const;

  const Tracee& tracee_;
  Engine& engine_;
  std::vector<Area> areas_;
};

}  // namespace skidless::engine::test
