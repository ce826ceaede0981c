// The patched branches that may have to be cut again. Those that lead to one place form a list.
#pragma once

#include <cstdint>
#include <vector>

#include "runtime/engine/cache/segment.h"

namespace skidless::engine {

class Links {
 public:
  // Notes that the exit's branch leads to whatever owns `list`.
  void add(uint32_t& list, const PlacedExit& exit);
  // Sends the branches back to their stubs, and empties the list.
  void cut(uint32_t& list);
  // The segment is about to go.
  void forget_from(const Segment& segment);
  void clear() { links_.clear(); }

  // Calls `action` while none of the segment's branches leads to another segment.
  template <typename Action>
  void while_cut_from(const Segment& segment, Action action) {
    std::vector<std::pair<HostAddr, HostAddr>> cut;
    for (const Link& link : links_) {
      if (link.is_cut() || !segment.holds(link.site()) || target_of_displacement(link.site()) == link.stub())
        continue;
      cut.emplace_back(link.site(), target_of_displacement(link.site()));
      store_displacement(link.site(), link.stub());
    }
    action();
    for (const auto& [site, target] : cut) store_displacement(site, target);
  }

 private:
  struct Link {
    uint32_t site_offset;  // zero once it is cut
    uint32_t stub_offset;
    uint32_t next;

    bool is_cut() const { return site_offset == 0; }
    HostAddr site() const;
    HostAddr stub() const;
  };

  std::vector<Link> links_;
};

}  // namespace skidless::engine
