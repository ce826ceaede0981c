// The threads of an address space run one at a time, so that a replay can repeat their races. Address
// spaces run in parallel, except for those that share changing memory: they also need the run's turn.
#pragma once

#include "runtime/tools/record/views.h"

namespace skidless::record {

class Turns {
 public:
  Turns(RunState& run, Journal& journal, Views& views) : run_(run), journal_(journal), views_(views) {}

  // For the only thread of a new address space, with its first turn.
  void start_afresh(Context& context);
  // For any other new thread. Each must then `join_run`.
  void take_first(Context& context) { take_own(context, {.is_urgent = true}); }
  // The address space is about to go. `stay` takes that back.
  void depart();
  void stay(Context& context);

  // Around something that can block.
  void give_up(Context& context);
  void take(Context& context);
  bool is_wanted() const {
    return own_turn_.is_wanted() || (views_.has_run_turn && run_.shared_turn.is_wanted());
  }
  // Lets a waiting thread run first.
  void pass(Context& context);
  // Around a fork, which keeps the address space's own turn.
  void leave_run(Context& context);
  void join_run(Context& context);

  // What other processes, and the kernel at their deaths, have written to the guest's memory.
  void record_outside_changes();
  // Acts on changes to the views, and tells the other processes of them.
  void regroup(Context& context);
  // While set, this process takes turns with the others, whatever it maps.
  void insist_on_sharing(Context& context, bool on);

  // Between two stretches of the guest's code: makes way if it is time to.
  void look(Context& context);
  // For a thread that has given up its turn.
  bool is_anyone_running() const { return waiting < threads || run_.shared_turn.is_held(); }
  InsnCount next_look(const Context& context) const;

  // The threads and processes that run in the address space, or are about to.
  std::atomic<int> threads = 1;
  int processes = 1;
  // Under chaos: the threads that wait for something other than their turn.
  std::atomic<int> waiting = 0;

 private:
  using Wait = sync::RobustLock::Wait;

  void take_own(Context& context, Wait how);
  void join_run(Context& context, Wait how);
  // Each returns whether it has woken a waiter.
  bool release_run(Context& context);
  bool release_own(Context& context);
  bool must_share() const { return views_.any_contended() || insists_ || run_.all_take_turns; }
  void catch_up();
  void announce(const Context& context);

  RunState& run_;
  Journal& journal_;
  Views& views_;
  sync::RobustLock own_turn_;
  std::atomic<uint32_t> own_turns_taken_ = 0;
  Presence* presence_ = nullptr;
  uint32_t seen_news_ = 0;
  bool insists_ = false;
  uint64_t wanted_since_ = 0;
};

}  // namespace skidless::record
