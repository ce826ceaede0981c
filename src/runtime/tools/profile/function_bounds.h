// Which function an address is in, by the unwind tables in the guest's memory. The code cache's lock guards
// it.
#pragma once

#include "runtime/guest/memory/range_map.h"
#include "runtime/guest/tool.h"

namespace skidless::profile {

class FunctionBounds {
 public:
  bool is_changed_by(const guest::MappingChange& change) const;
  void apply(const guest::MappingChange& change);
  // Empty for code that has no such table, as Go's and a JIT's.
  GuestRange function_at(GuestAddr pc) const;

 private:
  guest::RangeMap<GuestAddr> tables_;  // each .eh_frame_hdr, by its code
};

}  // namespace skidless::profile
