#pragma once

#include "frontend/debug/core/replay_process.h"
#include "frontend/debug/core/survey.h"

namespace skidless::debug {

// What it takes to replay any process of a trace.
struct Recording {
  int directory = -1;  // of its data
  std::vector<ProcessHistory> histories;
  Launcher launcher;
};

// Whether this machine's file of that name is still the recorded one.
bool is_unchanged(const std::string& path, const trace::FileHash& hash);

}  // namespace skidless::debug
