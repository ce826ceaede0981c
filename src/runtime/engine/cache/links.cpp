#include "runtime/engine/cache/links.h"

#include "runtime/engine/cache/layout.h"

namespace skidless::engine {

HostAddr Links::Link::site() const { return layout::kHotCode + site_offset; }
HostAddr Links::Link::stub() const { return layout::kColdCode + stub_offset; }

void Links::add(uint32_t& list, const PlacedExit& exit) {
  links_.push_back({static_cast<uint32_t>(exit.site - layout::kHotCode),
                    static_cast<uint32_t>(exit.stub - layout::kColdCode), list});
  list = static_cast<uint32_t>(links_.size() - 1);
}

void Links::cut(uint32_t& list) {
  for (; list != kEndOfList; list = links_[list].next) {
    Link& link = links_[list];
    if (!link.is_cut()) store_displacement(link.site(), link.stub());
    link.site_offset = 0;
  }
}

void Links::forget_from(const Segment& segment) {
  for (Link& link : links_) {
    if (segment.holds(link.site())) link.site_offset = 0;
  }
}

}  // namespace skidless::engine
