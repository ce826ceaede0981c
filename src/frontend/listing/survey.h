// What a whole trace holds. Taking the survey reads and checks every stream.
#pragma once

#include "common/trace/directory.h"
#include "common/trace/records.h"

namespace skidless::listing {

struct StreamFacts {
  trace::StreamId id = 0;
  uint32_t pid = 0;
  std::string program;
  std::optional<trace::StreamId> parent;
  bool is_forked = false;
  uint64_t threads = 0;
  uint64_t events = 0;
  uint64_t instructions = 0;
  // With neither, the process was killed or outlived the recording.
  std::optional<trace::End> end;
  std::optional<trace::StreamId> execed;
  std::vector<std::string> command;
};

struct Survey {
  std::vector<StreamFacts> streams;
  trace::Directory::Contents contents;
  uint64_t events = 0;
  uint64_t instructions = 0;
  std::string why_it_ends_early;  // empty if it does not
};

Result<Survey> take_survey(const trace::Directory& directory);

}  // namespace skidless::listing
