// Records a command with one seed after another, until a run fails.
#pragma once

#include <chrono>
#include <set>
#include <string>

#include "frontend/launch/recording.h"

namespace skidless::hunt {

// The seeds that are this shard's.
struct Seeds {
  uint64_t first = 1;
  uint64_t count = 0;
  uint64_t step = 1;

  uint64_t operator[](uint64_t index) const { return first + index * step; }
};

struct HuntPlan {
  Seeds seeds;
  uint64_t jobs = 1;
  std::chrono::milliseconds timeout{};
  bool looks_for_races = true;
};

struct HuntResult {
  uint64_t passed = 0;
  std::string failure;  // empty if no run has failed
  bool has_hung = false;
  std::chrono::milliseconds duration{};  // of that run
  uint32_t racing_pid = 0;               // if that has only had a race
  std::set<std::string> warnings;
  int signal = 0;  // that has ended the search
};

// The failing trace goes to the directory `place`. After an error, `result` says how far the search came.
Result<> search_seeds(const HuntPlan& plan, launch::RecordOptions options, const std::string& place,
                      HuntResult& result);

}  // namespace skidless::hunt
