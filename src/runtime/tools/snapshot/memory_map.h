#pragma once

#include <string>

#include "common/trace/records.h"
#include "runtime/guest/memory/range_map.h"

namespace skidless::snapshot {

// The mappings that a stream's records have made so far.
class MemoryMap {
 public:
  struct Piece {
    uint32_t protection = 0;
    bool grows_down = false;
    bool was_writable = false;
    trace::Backing backing = trace::Backing::Anonymous;
    trace::FileHash file;
    uint64_t object = 0;
    uint64_t bias = 0;  // from an address to its offset
    std::string path;

    bool operator==(const Piece&) const = default;
    // It points into this piece.
    trace::Map record(GuestRange range) const;
  };
  using Entry = guest::RangeMap<Piece>::Entry;

  void follow(const trace::Record& record);

  std::vector<Entry> within(GuestRange range) const { return pieces_.within(range); }
  const std::string& program() const { return program_; }

 private:
  void see(const trace::Map& map);
  void see(const trace::Unmap& unmap) { pieces_.erase(unmap.range); }
  void see(const trace::Protect& protect);
  void see(const trace::Move& move);
  void see(const trace::Image& image) { program_ = image.path; }
  void see(const auto& /*other*/) {}

  guest::RangeMap<Piece> pieces_;
  std::string program_;
};

}  // namespace skidless::snapshot
