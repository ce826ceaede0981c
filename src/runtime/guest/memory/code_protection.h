// Write-protects the hot pages of private, writable code, so that their translations need not compare bytes
// and can be hot traces. The guest does not see it: a page is writable again before anything writes to it.
#pragma once

#include <unordered_map>

#include "runtime/guest/memory/areas.h"

namespace skidless::guest {

class CodeProtection final : public engine::CodeProtector {
 public:
  // Whoever changes a mapping holds `changing`.
  CodeProtection(Areas& areas, engine::CodeCache& cache, Mutex& changing, run_shm::RunShm& shm)
      : areas_(areas),
        cache_(cache),
        changing_(changing),
        shm_(shm),
        // A recording and its replay write the guest's memory in ways of their own.
        has_given_up_(shm.settings().tracing.mode != run_shm::Tracing::Mode::Off) {}

  // Whether a page may be protected, now or later.
  bool is_active() const { return cache_.protector() != nullptr; }

  // The caller holds `changing` for these. Nothing may be about to write to pages that are added.
  void add(GuestRange range);
  // Before their mapping changes.
  void remove(GuestRange range);
  void forget_pins(GuestRange range);
  void lift_all();

  // No thread that calls these is present in the cache.
  // The kernel or the runtime may write there, now or at any later time.
  void pin(GuestRange range);
  void give_up();
  // Whether the instruction should run again, since the page was not writable only for our sake.
  bool lift_for(const x86::Fault& fault);

  bool note_sample(GuestAddr pc, uint64_t instructions) override;
  void protect(GuestAddr pc) override;

  Mutex& mutex() { return mutex_; }

 private:
  struct Page {
    uint64_t instructions = 0;  // since it was last written
    uint8_t writes = 0;
  };

  bool is_candidate(GuestRange range);
  // Returns whether any of it was protected.
  bool lift(GuestRange range);

  Areas& areas_;
  engine::CodeCache& cache_;
  Mutex& changing_;
  run_shm::RunShm& shm_;
  bool has_given_up_;
  RangeMap<std::monostate> pinned_;

  Mutex mutex_;  // for the rest; no other lock is taken under it
  RangeMap<std::monostate> candidates_;
  std::unordered_map<uint64_t, Page> pages_;
};

}  // namespace skidless::guest
