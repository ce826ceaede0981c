// Where sampled branches have gone. It is only ever a guess: a wrong one makes a hot trace slow, not wrong.
#pragma once

#include <cstdint>
#include <optional>
#include <unordered_map>
#include <utility>
#include <vector>

#include "base/units.h"

namespace skidless::engine {

struct BranchSample {
  GuestAddr from;
  GuestAddr to;
};

class BranchProfile {
 public:
  // So many samples say how a branch goes, and so many make the code around it worth a hot trace.
  static constexpr uint32_t kEnough = 6;
  static constexpr uint32_t kHot = 14;

  // The first target that was seen, which is the usual one if there is such.
  struct Guess {
    GuestAddr target;
    double share;
  };

  bool is_empty() const { return branches_.empty(); }
  // Returns whether it is the branch's first.
  bool add(const BranchSample& sample);
  std::optional<Guess> guess(GuestAddr branch) const;

  bool has_newly_hot() const { return !newly_hot_.empty(); }
  // The branches that have become hot since the last call, in the order of their addresses.
  std::vector<GuestAddr> take_newly_hot();

 private:
  struct Branch {
    GuestAddr target;
    uint64_t hits;
    uint64_t samples;
  };

  std::unordered_map<uint64_t, Branch> branches_;
  std::vector<GuestAddr> newly_hot_;
};

}  // namespace skidless::engine
