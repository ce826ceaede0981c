// A finished profile: the call tree, with names for its addresses.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "common/counts/event_list.h"
#include "frontend/profile/call_tree.h"

namespace skidless::profile {

using FunctionId = uint32_t;
using FileId = uint32_t;

inline constexpr FileId kNoFile = 0;
// Stands for what a killed or unfinished process has run since it last sent its exact counts.
inline constexpr std::string_view kUnattributed = "[unattributed]";

struct Function {
  enum class Kind : uint8_t { Code, Inlined, Thread };

  Kind kind = Kind::Code;
  std::string name;
  std::string object;  // the path of its executable or library, if it has one
  FileId file = kNoFile;
  uint32_t line = 0;
};

struct Frame {
  FunctionId function;
  FileId file = kNoFile;
  uint32_t line = 0;
};

struct Names {
  std::vector<Function> functions;
  std::vector<std::string> files{""};
  std::vector<Frame> frames;
  std::vector<uint32_t> frames_end;  // for each node
  // Files that held code of the profile, and could not be read.
  std::vector<std::string> unread;

  // The function that holds the node's code, then those that are inlined there. The root has none.
  std::span<const Frame> frames_of(NodeId node) const {
    const uint32_t start = node == kRoot ? 0 : frames_end[node - 1];
    return std::span(frames).subspan(start, frames_end[node] - start);
  }
};

struct ProfiledEvent {
  counts::NamedEvent named;
  uint64_t samples = 0;
  uint64_t total = 0;  // of the whole run, sampled or not
};

struct Profile {
  std::string command;  // printable
  std::vector<ProfiledEvent> events;
  bool exact = false;
  bool has_stacks = false;
  const CallTree& tree;
  Names names;
};

}  // namespace skidless::profile
