// A question that a replay answers as it runs, since stopping for the front end at each step would be too
// slow.
#pragma once

#include <memory>

#include "runtime/tools/inspect/mapped_files.h"
#include "runtime/tools/inspect/points.h"
#include "runtime/tools/inspect/slice.h"
#include "runtime/tools/replay/player.h"

namespace skidless::inspect {

// By itself it asks nothing.
class Inquiry : NonCopyable {
 public:
  virtual ~Inquiry() = default;

  // In instructions. A move also ends at each event.
  virtual uint64_t longest_move() const { return Slice::kInstructions; }
  virtual void before_move(guest::Thread& /*thread*/, replay_rpc::LogicalTime /*time*/) {}
  virtual void thread_starts(const trace::Start& /*start*/) {}
  virtual void before_effect(const trace::Record& /*effect*/) {}
  // These hear only of the process that is asked about. The first comes before each instruction that has a
  // check, and some others.
  virtual void at_check(const guest::Thread& /*thread*/) {}
  virtual void call_made(const trace::Event& /*call*/) {}
  virtual void call_returned(const trace::Event& /*call*/, long /*result*/) {}

  std::vector<replay_rpc::Finding> findings;
};

std::unique_ptr<Inquiry> inquire_into_output(const replay::Player& player, std::string text);
std::unique_ptr<Inquiry> inquire_into_heap(engine::CodeCache& cache, Points& points,
                                           const replay_rpc::FindBlocks& request);
std::unique_ptr<Inquiry> inquire_into_races(const replay::Player& player, engine::CodeCache& cache,
                                            const MappedFiles& files);

// See replay_rpc::PassAccesses.
Result<uint64_t> pass_accesses(replay::Player& player, uint32_t accesses);

}  // namespace skidless::inspect
