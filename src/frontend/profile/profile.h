// A finished profile: the call tree, with names for its addresses.
#pragma once

#include <map>
#include <memory>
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
// Stands for the callees that a thread's tree of stacks had no room for.
inline constexpr std::string_view kDeeperCalls = "[deeper calls]";

inline constexpr std::string_view kCpuClock = "cpu-clock";

struct Function {
  enum class Kind : uint8_t { Code, Inlined, Thread };

  Kind kind = Kind::Code;
  std::string name;
  std::string object;  // the path of its executable or library, if it has one
  FileId file = kNoFile;
  uint32_t line = 0;
  bool is_implicit = false;  // the compiler wrote it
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
  // It stands for the nanoseconds of cpu-clock, which is no event of the PMU's.
  bool is_time = false;

  std::string_view name() const { return is_time ? kCpuClock : counts::info(named.event).name; }
};

// An arc of an exact call graph. Its ends are nodes of the profile's tree, which have no counts.
struct Arc {
  NodeId thread;  // the node above its counts
  NodeId site;    // kRoot if nothing called the function
  NodeId caller;  // the entry of the site's function
  NodeId callee;
  std::vector<uint32_t> regions;  // that the thread was in, as in the run's table

  auto operator<=>(const Arc&) const = default;
};

struct ArcCounts {
  uint64_t calls = 0;
  // Without the calls that were made while the thread was in the callee already.
  counts::Counts inclusive;

  ArcCounts& operator+=(const ArcCounts& other) {
    calls += other.calls;
    inclusive += other.inclusive;
    return *this;
  }
};

using Arcs = std::map<Arc, ArcCounts>;

struct Profile {
  std::string command;  // printable
  std::vector<ProfiledEvent> events;
  bool exact = false;
  bool has_stacks = false;
  const CallTree& tree;
  Names names;
  // An exact profile's tree has no stacks. It may have these instead.
  const Arcs* arcs = nullptr;
  std::shared_ptr<const Profile> by_stack;  // of whole functions

  FunctionId function_at(NodeId node) const { return names.frames_of(node).front().function; }
  // Of an arc within one function, as between two parts of hand-written code, it counts only the calls.
  ArcCounts counts_of(const Arcs::value_type& arc) const {
    const auto& [ends, counts] = arc;
    return ends.site != kRoot && function_at(ends.site) == function_at(ends.callee) ? ArcCounts{counts.calls}
                                                                                    : counts;
  }
};

}  // namespace skidless::profile
