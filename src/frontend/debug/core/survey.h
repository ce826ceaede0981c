// The processes of a trace, found by reading its streams without replaying them.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "common/replay_rpc/messages.h"
#include "common/trace/directory.h"

namespace skidless::debug {

// A process's time in one address space.
struct ImageSpan {
  std::vector<trace::StreamId> streams;  // from one that needs no other to its own, by forks
  trace::Position first;
  // It stands for the last position before the event that ends the span.
  trace::Position last;
  bool is_inherited = true;              // the address space is the parent's, or a copy of it
  replay_rpc::LogicalTime duration = 0;  // about how many it takes

  bool contains(trace::Position position) const { return first <= position && position <= last; }
};

struct ProcessHistory {
  uint32_t pid = 0;
  std::string program;  // the last
  std::vector<ImageSpan> spans;
  std::vector<std::string> command;              // the last
  std::map<std::string, trace::FileHash> files;  // that it has mapped as code
  uint32_t threads = 1;                          // that its last program has had
  std::optional<trace::End> end;
  uint64_t ended_at = 0;  // as a sequence number

  bool has_crashed() const;
};

// In the order of their streams.
Result<std::vector<ProcessHistory>> survey(const trace::Directory& directory);

// Of the processes that have `position`, and this id or name, the first to crash, or else the first.
// If it forks and then execs, the part before the exec is left out, unless `position` lies there.
Result<ProcessHistory> choose(const std::vector<ProcessHistory>& histories,
                              const std::optional<std::string>& name,
                              std::optional<trace::Position> position);

}  // namespace skidless::debug
