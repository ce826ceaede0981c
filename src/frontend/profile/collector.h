// Adds the profiler's messages up to a call tree, while the program runs.
#pragma once

#include <deque>
#include <unordered_map>

#include "common/samples/messages.h"
#include "common/samples/settings.h"
#include "frontend/profile/modules.h"
#include "frontend/profile/parts.h"
#include "frontend/profile/profile.h"

namespace skidless::profile {

// The tree's first level is the threads' names. With `keeps_parts`, each part has a node of its own there.
class Collector {
 public:
  Collector(const samples::Settings& settings, std::vector<std::string> debug_directories, bool keeps_parts);

  void take(const samples::Message& message);
  // What the exact counts lack of the run's total goes to a function of its own.
  void account_for(const counts::Counts& total);

  const CallTree& tree() const { return tree_; }
  const Arcs& arcs() const { return arcs_; }
  const CallTree& contexts() const { return contexts_; }
  const Parts& parts() const { return parts_; }
  Location locate(samples::ImageId image, GuestAddr address) { return locate(images_[image], address); }
  Modules& modules() { return modules_; }
  uint64_t samples_of(size_t event) const { return samples_[event]; }

 private:
  struct Level {
    GuestAddr address;
    NodeId node;
  };
  struct Thread {
    NodeId root = kRoot;
    // Of its last sample, the outermost first. The next one mostly starts the same.
    std::vector<Level> stack;
    uint64_t map_changes = 0;
  };
  // By the thread's own numbers.
  struct Calls {
    std::vector<Arc> arcs;
    std::vector<NodeId> contexts;
  };
  struct Image {
    AddressMap map;
    uint64_t map_changes = 0;
    std::unordered_map<uint32_t, Thread> threads;
    std::unordered_map<uint32_t, Calls> calls;
  };

  void add(const samples::Sender& /*sender*/, const auto& /*other*/) {}
  void add(const samples::Sender& sender, const samples::Named& named);
  void add(const samples::Sender& sender, const samples::Mapped& mapped);
  void add(const samples::Sender& sender, const samples::JitNames& names);
  void add(const samples::Sender& sender, const samples::Sampled& sampled);
  void add(const samples::Sender& sender, const samples::Counted& counted);
  void add(const samples::Sender& sender, const samples::ArcFound& found);
  void add(const samples::Sender& sender, const samples::ArcsCounted& counted);
  void add(const samples::Sender& sender, const samples::ContextsCounted& counted);
  void add(const samples::Sender& sender, const samples::Ended& ended);
  void add(const samples::Sender& sender, const samples::ImageEnded& ended);
  void add_unattributed(CallTree& tree, const counts::Counts& total);
  Location locate(const Image& image, GuestAddr address) const;
  NodeId root_of(const samples::Sender& sender);
  NodeId node_of(Image& image, Thread& thread, std::span<const GuestAddr> chain);

  samples::Settings settings_;
  Modules modules_;
  ModuleId unknown_;
  CallTree tree_;
  Arcs arcs_;
  CallTree contexts_;
  bool keeps_parts_;
  Parts parts_;
  std::unordered_map<samples::ImageId, Image> images_;
  std::deque<samples::ImageId> ended_;
  std::vector<GuestAddr> unwound_;
  std::array<uint64_t, counts::kEventCount> samples_{};
};

}  // namespace skidless::profile
