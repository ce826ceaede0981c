// One thread's caches, TLBs and branch predictor. The counts depend on the order of the instructions alone,
// and not on how the logs are cut into pieces.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "common/counts/event.h"
#include "runtime/models/branch_predictor.h"
#include "runtime/models/log.h"
#include "runtime/models/lru_cache.h"

namespace skidless::models {

class Simulator {
 public:
  // It adds to `counts`. A log has at most `max_runs` and `max_accesses`.
  Simulator(const counts::Geometry& geometry, counts::SimulatedCounts& counts, size_t max_runs,
            size_t max_accesses);

  struct Done {
    uint64_t instructions;
    size_t accesses;
  };
  // Behind `runs` must stand one whose start says where the last has gone.
  Done simulate(std::span<const Run> runs, const Access* accesses);

  // For what is not logged. An access covers at most two lines.
  void access(GuestAddr pc, Source source, GuestRange bytes);
  void stall(GuestAddr pc, uint64_t cycles);

  // What the next instruction may add to, which changes nothing. `fetched` is empty unless it starts a run.
  counts::EventSet foresee(GuestRange fetched, std::span<const Access> accesses) const;
  // Without `to`, it may go anywhere.
  counts::EventSet foresee_branch(const Run& run, std::optional<uint64_t> to) const;

  // Unless it is null, each miss is also appended here.
  std::vector<Miss>* misses = nullptr;

 private:
  // A fetch that L1 must see. If it misses, it goes to L2 in its turn among the accesses.
  struct Fetch {
    const Run* run;
    uint32_t others_before;
    uint8_t lines;
  };
  struct Lists {
    std::span<Fetch> fetches;
    std::span<const Run*> conditionals;
    std::span<const Run*> with_targets;
    Done done;
  };

  Lists sort_runs(std::span<const Run> runs);
  void predict_directions(std::span<const Run*> runs);
  void predict_targets(std::span<const Run*> runs);
  std::span<Fetch> fetch_from_l1(std::span<Fetch> fetches);
  std::span<const Access*> filter_accesses(std::span<const Access> accesses);
  void translate(const Access* access);
  void go_beyond_l1(std::span<const Access*> accesses, std::span<const Fetch> fetches);

  static uint8_t lines_missed(LruCache& cache, uint64_t first, uint64_t last, int shift);
  void translate(Source source, uint64_t first, uint64_t last, auto pc);
  void miss_l1(Source source, uint64_t first, uint8_t lines, auto pc);
  void foresee_access(Source source, uint64_t first, uint64_t last, counts::EventSet& events) const;
  void mispredict(const Run& run);
  bool continues_stream(uint64_t line);
  void add(counts::Event event, uint64_t amount, auto pc);
  GuestAddr pc_of(const Access* access);

  counts::SimulatedCounts& counts_;
  LruCache l1i_;
  LruCache l1d_;
  LruCache l2_;
  LruCache llc_;
  LruCache itlb_;
  LruCache dtlb_;
  NewestKeys newest_code_;
  NewestKeys newest_data_;
  NewestKeys newest_pages_;
  // By page, the line that last missed L1.
  std::array<uint64_t, 64> streams_{};
  BranchPredictor predictor_;

  // For the logs at hand.
  const Run* runs_ = nullptr;
  const Access* accesses_ = nullptr;
  // Where pc_of has come to.
  const Run* walked_run_ = nullptr;
  const Access* walked_access_ = nullptr;
  Mapping lists_;
  Fetch* listed_fetches_;
  const Run** listed_conditionals_;
  const Run** listed_with_targets_;
  const Access** listed_accesses_;
  uint8_t* missed_lines_;  // of each of those that has missed L1
};

}  // namespace skidless::models
