#pragma once

#include <map>
#include <memory>

#include "common/trace/records.h"
#include "runtime/guest/machine.h"
#include "runtime/guest/memory/range_map.h"

namespace skidless::replay {

// Does to the guest's memory what the trace says. Nothing here is shared with another process, or
// with a file that could change. An error's cause says what the record asked for.
class Memory {
 public:
  Memory(guest::AddressSpace& space, int directory) : space_(space), directory_(directory) {
    space.hide_exec_from_kernel();
  }

  Result<> apply(guest::Thread& thread, const trace::Write& write);
  Result<> apply(guest::Thread& thread, const trace::Zero& zero);
  Result<> apply(guest::Thread& thread, const trace::Map& map);
  Result<> apply(guest::Thread& thread, const trace::Unmap& unmap);
  Result<> apply(guest::Thread& thread, const trace::Protect& protect);
  Result<> apply(guest::Thread& thread, const trace::Move& move);
  Result<> apply(guest::Thread& thread, const trace::Discard& discard);

  // A fork would leave the two processes sharing the objects. So the parent copies them first, and
  // the child adopts the copies.
  using Copies = std::map<uint64_t, Fd>;
  Result<Copies> copy_objects() const;
  Result<> adopt(Copies&& copies);

 private:
  // Memory that several mappings can show.
  struct Object {
    uint64_t number;
    Fd file;
    uint64_t size = 0;
  };
  struct Alias {
    std::shared_ptr<Object> object;
    uint64_t bias;  // from an address to its offset

    bool operator==(const Alias&) const = default;
  };

  // Calls `change` for each part of `range`, which is writable meanwhile.
  template <typename Change>
  Result<> with_write_access(GuestRange range, Change change);
  Result<int> file_for(const trace::Map& map, std::shared_ptr<Object>& object);
  Result<> move_by_copying(guest::Thread& thread, const trace::Move& move, int protection);

  guest::AddressSpace& space_;
  int directory_;
  // A library takes several mappings in a row.
  std::optional<trace::FileHash> last_hash_;
  Fd last_file_;
  std::map<uint64_t, std::weak_ptr<Object>> objects_;
  guest::RangeMap<Alias> aliases_;
};

}  // namespace skidless::replay
