#include "frontend/debug/gdb/points.h"

#include <algorithm>

#include "frontend/debug/gdb/connection.h"

namespace skidless::debug {
namespace {

enum Type : uint8_t { Software, Hardware, FirstWatch, LastWatch = FirstWatch + 2 };

}  // namespace

std::string PointList::change(Arguments arguments, bool inserts) {
  const uint64_t type = arguments.number();
  arguments.expect(",");
  const GuestAddr address{arguments.number()};
  arguments.expect(",");
  const GuestRange range = GuestRange::sized(address, arguments.number());
  std::vector<std::string> conditions;
  while (arguments.skip(";X") || arguments.skip("X")) {
    const uint64_t size = arguments.number();
    arguments.expect(",");
    conditions.push_back(arguments.bytes(size));
  }
  if (!arguments.complete() || (type >= FirstWatch && range.empty())) return std::string(kMalformedReply);
  if (type > LastWatch) return "";

  if (type < FirstWatch && inserts) {
    conditions_[{address, type == Hardware}] = std::move(conditions);
  } else if (type < FirstWatch) {
    conditions_.erase({address, type == Hardware});
  } else if (const replay_rpc::Watchpoint point{range, static_cast<replay_rpc::Watch>(type - FirstWatch)};
             inserts) {
    watchpoints_.push_back(point);
  } else if (const auto found = std::ranges::find(watchpoints_, point); found != watchpoints_.end()) {
    watchpoints_.erase(found);
  }
  return "OK";
}

std::vector<replay_rpc::Breakpoint> PointList::breakpoints() const {
  std::vector<replay_rpc::Breakpoint> all;
  for (const auto& [key, conditions] : conditions_) {
    // The debugger can tell which of two has been hit.
    if (!all.empty() && all.back().address == key.first) {
      all.back().conditions.clear();
    } else {
      all.push_back({key.first, conditions});
    }
  }
  return all;
}

}  // namespace skidless::debug
