// Adds the profiler's messages up to a call tree, while the program runs.
#pragma once

#include <deque>
#include <unordered_map>

#include "common/samples/messages.h"
#include "common/samples/settings.h"
#include "frontend/profile/call_tree.h"
#include "frontend/profile/modules.h"

namespace skidless::profile {

// The tree's first level is the threads' names.
class Collector {
 public:
  Collector(const samples::Settings& settings, std::vector<std::string> debug_directories);

  void take(const samples::Message& message);
  // What the exact counts lack of the run's total goes to a function of its own.
  void account_for(const counts::Counts& total);

  const CallTree& tree() const { return tree_; }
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
  struct Image {
    AddressMap map;
    uint64_t map_changes = 0;
    std::unordered_map<uint32_t, Thread> threads;
  };

  void add(const samples::Sender& /*sender*/, const samples::Started& /*started*/) {}
  void add(const samples::Sender& sender, const samples::Named& named);
  void add(const samples::Sender& sender, const samples::Mapped& mapped);
  void add(const samples::Sender& sender, const samples::Sampled& sampled);
  void add(const samples::Sender& sender, const samples::Counted& counted);
  void add(const samples::Sender& sender, const samples::Ended& ended);
  void add(const samples::Sender& sender, const samples::ImageEnded& ended);
  Location locate(const Image& image, GuestAddr address) const;
  NodeId node_of(Image& image, Thread& thread, std::span<const GuestAddr> chain);

  samples::Settings settings_;
  Modules modules_;
  ModuleId unknown_;
  CallTree tree_;
  std::unordered_map<samples::ImageId, Image> images_;
  std::deque<samples::ImageId> ended_;
  std::vector<GuestAddr> unwound_;
  std::array<uint64_t, counts::kEventCount> samples_{};
};

}  // namespace skidless::profile
