#pragma once

#include "common/replay_rpc/messages.h"
#include "runtime/guest/machine.h"
#include "runtime/guest/memory/range_map.h"

namespace skidless::inspect {

// Which file the program has mapped where.
class MappedFiles {
 public:
  void before_effect(const trace::Record& effect);
  std::string_view path_at(GuestAddr address) const {
    const auto* entry = files_.find(address);
    return entry != nullptr ? std::string_view(entry->value.path) : "";
  }
  replay_rpc::Layout layout(guest::Machine& machine) const;

 private:
  struct File {
    std::string path;
    std::optional<trace::FileHash> stored;
    uint64_t bias;  // from an address to its offset

    bool operator==(const File&) const = default;
  };

  std::string program_;
  guest::RangeMap<File> files_;
};

}  // namespace skidless::inspect
