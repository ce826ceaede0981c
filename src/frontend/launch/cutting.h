#pragma once

#include "common/trace/position.h"
#include "frontend/launch/replaying.h"

namespace skidless::launch {

// Makes a trace of what follows `position`, in all processes, and returns its path. That is as for a
// recording. There is none if the replay has failed, and has said why.
Result<std::optional<std::string>> cut_trace(Replay& replay, trace::Position position,
                                             const std::optional<std::string>& path);

}  // namespace skidless::launch
