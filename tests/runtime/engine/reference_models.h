// The models of docs/guide/models.md in their plainest form, one instruction at a time. It shares no code
// with the engine's.
#pragma once

#include <Zydis/Zydis.h>

#include <deque>
#include <list>
#include <map>

#include "common/counts/geometry.h"
#include "tracee.h"

namespace skidless::engine::test {

// So small that a program with one page of data overflows every part.
inline constexpr counts::Geometry kTinyGeometry{.l1i = {2, 2},
                                                .l1d = {2, 2},
                                                .l2 = {1, 6},
                                                .llc = {4, 3},
                                                .itlb = {1, 1},
                                                .dtlb = {1, 1},
                                                .branches = 16,
                                                .targets = 16,
                                                .history = 9,
                                                .returns = 2};

class ReferenceModels {
 public:
  explicit ReferenceModels(const counts::Geometry& geometry) : geometry_(geometry) {}

  // Steps the tracee, and simulates the instruction unless it faults.
  void step(Tracee& tracee);
  const counts::SimulatedCounts& counts() const { return counts_; }

 private:
  enum Kind : uint8_t { Fetch, Load, Store };
  using Sets = std::map<uint64_t, std::list<uint64_t>>;

  uint64_t address_of(const ZydisDecodedOperand& operand, int lane = 0) const;
  void access_operand(const ZydisDecodedOperand& operand);
  void access_strings(const std::vector<ZydisDecodedOperand>& operands, const Registers& after);
  void access_data(const Registers& after);
  void access(Kind kind, uint64_t address, uint64_t size);
  void translate(Kind kind, const std::vector<uint64_t>& lines);
  void predict(uint64_t to);
  bool misses_direction(uint64_t end, bool taken);
  bool misses_target(uint64_t end, uint64_t to);
  void count(counts::Event first, int offset, uint64_t penalty);

  counts::Geometry geometry_;
  counts::SimulatedCounts counts_{};
  Sets l1i_, l1d_, l2_, llc_, itlb_, dtlb_;
  std::map<uint64_t, uint64_t> last_missed_;
  std::array<std::map<uint64_t, int>, 3> weights_;
  std::deque<bool> outcomes_;  // the newest first
  std::map<uint64_t, uint64_t> last_targets_;
  std::map<uint64_t, std::pair<uint64_t, uint64_t>> targets_by_path_;
  uint64_t path_ = 0;
  std::deque<uint64_t> returns_ = std::deque<uint64_t>(geometry_.returns);

  // Of the instruction at hand.
  ZydisDisassembledInstruction instruction_{};
  Registers before_;
  std::vector<std::byte> vectors_;
};

}  // namespace skidless::engine::test
