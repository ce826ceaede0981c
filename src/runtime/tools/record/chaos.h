// `record --chaos SEED`: schedules that a real machine would take only once in a long while.
//
// A rare bug needs one thread to stand still between two of its accesses while another goes by. So
// chaos holds threads back, and the seed says how often, for how long, and how finely they are sliced.
#pragma once

#include <random>

#include "runtime/tools/record/access_sites.h"
#include "runtime/tools/record/recording.h"

namespace skidless::record {

class Chaos {
 public:
  Chaos(Recording& recording, guest::Machine& machine);

  // Each is called during the thread's turn, and outside its events.
  void thread_started(Context& context, trace::StreamId stream);
  void stopped(Context& context, const engine::Stop& stop);
  void stop_handled(Context& context);
  InsnCount deadline(const Context& context) const;

 private:
  // What a seed keeps to for the whole run.
  struct Style {
    // The nth likely place of its kind holds a thread with odds of about eagerness / n. So a short
    // program is held at many of its places, and a long one at some, all the way through.
    double eagerness;
    double min_odds;
    // A hold just before the right one can let the other thread pass too soon, so some seeds hold
    // little outside the program's own code.
    double elsewhere;
    double low_priority;  // the share of threads that have it
    uint64_t hold;        // in nanoseconds
    bool holds_until_idle;
    // A thread that is held at an access also outwaits the holds of the others, which then are few.
    bool has_victim;

    uint64_t slice;  // in instructions
    uint32_t visits;
    // The victim waits for those that sleep, too. A sleep often stands in for a proper wait.
    bool outwaits_sleepers;
    // A program's locks are taken in a library, whose atomic instructions then count as its own.
    bool favours_locks;

    explicit Style(uint64_t seed);
  };

  bool chance(double odds) { return std::generate_canonical<double, 32>(random_) < odds; }
  bool has_company(const Context& context);
  void start_slice(Context& context);
  // `seen` sums the weights of the places of one kind.
  double odds_at(double& seen, double weight) const;
  bool has_spent(double share) const;
  bool must_wait_on(bool is_victim) const;
  void maybe_hold(Context& context, double odds);

  Recording& recording_;
  guest::Machine& machine_;
  Style style_;
  std::mt19937_64 random_;
  AccessSites sites_;
  bool has_handlers_ = false;
  std::atomic<int> held_ = 0;
  bool is_victim_held_ = false;
  uint64_t slices_ = 0;
  struct {
    double in_program = 0;
    double in_libraries = 0;
    double calls = 0;
    double slices = 0;
  } seen_;
};

}  // namespace skidless::record
