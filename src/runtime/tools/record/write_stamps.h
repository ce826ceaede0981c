// When each line of a large shared object was last written. An object has a radix tree in the run's memory,
// and each entry holds the latest stamp below it. So finding what has changed since a process's last turn
// takes time for those lines alone, however long ago that was.
#pragma once

#include <vector>

#include "base/mapping.h"
#include "runtime/tools/record/run_state.h"

namespace skidless::record {

inline constexpr uint64_t kLineSize = 64;

// Bytes of an object.
struct Extent {
  uint64_t start = 0;
  uint64_t end = UINT64_MAX;
};

// Only whoever has the run's turn may use it, but for `time` and `mark_for_good`.
class WriteStamps {
 public:
  // A new epoch has forgotten all marks, so anything may have changed.
  struct Time {
    uint32_t epoch = 0;
    uint32_t stamp = 0;
  };

  explicit WriteStamps(RunState& run) : run_(run) {}

  // Maps the trees from the run's descriptor. All but `time` and `forget_all` need that.
  bool attach(int fd);

  Time time() const { return std::bit_cast<Time>(run_.stamp_time.load(std::memory_order_relaxed)); }
  Time advance(const sync::Self& self);
  void forget_all(const sync::Self& self);

  // With the present time. Returns false if there was no room, and then all must be forgotten.
  [[nodiscard]] bool mark(Object& object, Extent extent) { return mark(object, extent, time().stamp); }
  // The word counts as changed at every turn.
  void mark_for_good(Object& object, uint64_t offset, const sync::Self& self);
  // Appends whole lines in order, and joins neighbours.
  void find_changes(const Object& object, Extent within, uint32_t since, std::vector<Extent>& found) const;

 private:
  static constexpr int kFanShift = 6;
  static constexpr size_t kFan = 1 << kFanShift;
  using Stamps = std::array<uint32_t, kFan>;
  // A leaf is just the stamps of a page's lines.
  struct Node {
    Stamps stamps;
    std::array<uint32_t, kFan> children;
  };

  Node& node(uint32_t index) const {
    return *reinterpret_cast<Node*>(memory_.data() + index * sizeof(Stamps));
  }
  // Each returns 0 for none.
  uint32_t allocate(bool is_leaf);
  uint32_t root_of(const Object& object) const;
  bool mark(Object& object, Extent extent, uint32_t stamp);
  void search(uint32_t index, int shift, uint64_t base, Extent within, uint32_t since,
              std::vector<Extent>& found) const;

  RunState& run_;
  Mapping memory_;
};

}  // namespace skidless::record
