// The stored form of places, rows and exits. There are several for each guest branch, and all of them are
// saved with the code, so they are small. Only the tallies that the code counts follow a record.
#pragma once

#include <cstddef>
#include <cstdint>

#include "runtime/engine/translator/translation.h"

namespace skidless::engine {

// An exit, and where its branch and its stub are.
struct PlacedExit {
  Exit exit;
  HostAddr site;
  HostAddr stub;
};

class SideTable {
 public:
  explicit SideTable(counts::TallySet tallies)
      : tallies_(tallies), tallies_size_(std::popcount(tallies.bits) * sizeof(int16_t)) {}

  size_t row_size() const { return kRowSize + tallies_size_; }
  size_t exit_size() const { return kExitSize + tallies_size_; }

  void store(std::byte* to, const Row& row) const;
  void store(std::byte* to, const PlacedExit& placed) const;
  Row row_at(const std::byte* record) const;
  PlacedExit exit_at(const std::byte* record) const;

 private:
  static constexpr size_t kRowSize = 12;
  static constexpr size_t kExitSize = 20;

  void store_tallies(std::byte* to, const counts::Charge& charge) const;
  void load_tallies(const std::byte* from, counts::Charge& charge) const;

  counts::TallySet tallies_;
  size_t tallies_size_;
};

}  // namespace skidless::engine
