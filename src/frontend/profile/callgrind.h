// The files of Callgrind and Cachegrind. As in those, inlined code belongs to the function that holds it,
// with the lines that it came from.
#pragma once

#include <functional>

#include "frontend/profile/profile.h"

namespace skidless::profile {

struct CallgrindStyle {
  std::vector<std::string> event_names;  // for each of the profile's
  bool compresses_names = true;
  bool has_lines = true;
  // If there is one, each instruction has costs of its own.
  std::function<uint64_t(NodeId)> address_of;
};

class CallgrindWriter {
 public:
  CallgrindWriter(const Profile& profile, CallgrindStyle style);

  // The rest are of these nodes of the tree's first level. At first they are of all.
  void select(std::vector<NodeId> threads);
  const counts::Counts& total() const { return below_.front(); }
  // Each is the file from its line of positions or events on.
  std::string callgrind() const;
  std::string cachegrind() const;

 private:
  static constexpr FunctionId kNoCallee = UINT32_MAX;

  // A line's own cost, or that of its calls of one function.
  struct Entry {
    FunctionId function;
    FileId file = kNoFile;
    uint32_t line = 0;
    uint64_t address = 0;
    FunctionId callee = kNoCallee;
    uint64_t callee_address = 0;

    auto operator<=>(const Entry&) const = default;
  };

  Entry entry_of(NodeId id) const;
  void enter(NodeId id);
  void leave(NodeId id);
  void add_arcs(NodeId thread);
  std::string position(uint64_t address, uint32_t line) const;
  std::string numbers_of(const counts::Counts& cost) const;

  const Profile& profile_;
  CallgrindStyle style_;
  std::vector<std::vector<NodeId>> children_;
  std::vector<size_t> open_calls_;
  std::vector<counts::Counts> below_;
  std::map<Entry, ArcCounts> costs_;
};

}  // namespace skidless::profile
