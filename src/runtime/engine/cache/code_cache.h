// The translations of one address space, shared by all of its threads.
//
// Lock order: gate_, mutex_, then whatever the CodeSource takes.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <optional>
#include <unordered_set>

#include "base/mutex.h"
#include "base/non_copyable.h"
#include "common/saved_code/location.h"
#include "runtime/engine/cache/code_source.h"
#include "runtime/engine/instrumentation/instrumentation.h"
#include "runtime/engine/translator/branch_profile.h"
#include "runtime/engine/translator/check_limits.h"
#include "runtime/engine/translator/translation.h"

namespace skidless::engine {

class CodeStore;

class CodeCache : NonCopyable {
 public:
  static constexpr uint64_t kMinSize = 128 * kKiB;
  static constexpr uint64_t kDefaultSize = 128 * kMiB;
  static constexpr uint64_t kMaxSize = 192 * kMiB;

  // A thread is present from before it looks code up until it has read why it came back.
  class Presence : NonCopyable {
   public:
    explicit Presence(CodeCache& cache);
    ~Presence();

    void enter();
    void leave() { present_.store(false, std::memory_order_release); }
    bool present() const { return present_.load(); }

   private:
    friend class CodeCache;

    CodeCache& cache_;
    std::atomic<bool> present_ = false;
  };

  // There can be one in an address space. `size` bounds the translated code that is not saved.
  CodeCache(CodeSource& source, const DecodeOptions& options, uint64_t size,
            const saved_code::Location* saved = nullptr);
  ~CodeCache();

  // Where the runtime enters the guest's code at `pc`. Translates it if need be, and then links the
  // exit that asked for it. The caller is present, but may be absent for a while.
  Result<HostAddr, Fault> resolve(Presence& caller, GuestAddr pc, EntryKind kind, std::optional<ExitId> from);
  // The callee of a Forward exit, which can then be linked. Or else that exit is never taken again.
  std::optional<GuestAddr> forward(ExitId exit);
  // The instruction at `pc`, without its bytes.
  std::optional<Instruction> instruction_at(GuestAddr pc);

  // One that the guest has reached since the last call: see Portability::FromHost.
  std::optional<GuestAddr> take_instruction_from_host();

  // The caller is present for these two. The second returns how many are of branches that it did not know.
  bool makes_hot_traces() const { return makes_hot_traces_; }
  size_t add_samples(std::span<const BranchSample> samples);
  bool should_promote() const { return should_promote_.load(std::memory_order_relaxed); }
  // Has the code whose branches have become hot translated again, as hot traces. The caller must not be
  // present.
  void promote();
  CodeProtector* protector() const { return protector_.load(std::memory_order_acquire); }
  void set_protector(CodeProtector* protector) { protector_ = protector; }

  bool has_work_to_save(GuestRange range);
  void save(GuestRange range);
  // Before a fork, so that a server's new children have what its earlier ones translated.
  void reload_modules();

  // From now on, code also has the tallies and the traps of `needs`. That and the next three may empty the
  // cache, so the caller must not be present.
  void require(const DecodeOptions& needs);
  // It must outlive the cache. Adding it again only empties the cache, as a change to its code needs.
  void add(Instrumentation& instrumentation);
  // The same, but it does nothing the second time.
  void add_once(Instrumentation& instrumentation);
  // The same for the pace, which changes only once. Returns whether `event` is the pace.
  bool try_to_pace_by(counts::Event event);
  bool is_paced() const { return pace_ != counts::Event::Instructions; }
  // The caller is present.
  const InstrumentationList& instrumentation() const { return instrumentation_; }
  const DecodeOptions& options() const { return options_; }
  CountedCode counted_code_of(ExitId exit) const;
  CountedCode counted_code_of(HostAddr code) const;
  // The translations that start in `range`. The caller holds the lock.
  std::vector<CountedCode> counted_code(GuestRange range) const;

  // Calls `hook`, under the lock, for each instrumentation that counts blocks.
  template <typename Hook>
  void tell_block_counters(Hook hook) {
    if (!counts_blocks_.load(std::memory_order_relaxed)) return;
    const Lock lock(mutex_);
    for (Instrumentation* each : instrumentation_.all()) {
      if (each->traits.counts_blocks) hook(*each);
    }
  }

  // The caller must not be present.
  void invalidate(GuestRange range);
  // Calls `change` while no thread is present, and discards the code of `range`, which has no module. Does
  // neither if a thread is slow to leave.
  bool try_to_change(GuestRange range, const std::function<void()>& change);
  // Until each has been absent, or is taken to be held for good.
  void wait_for_threads_to_leave();
  // These are for fragments that are not a module's, and the caller is present.
  void invalidate_fragment_at(HostAddr code);
  void invalidate_fragment_of(ExitId exit);

  // These take no lock, so a signal handler may call them. The caller is present.
  Exit exit(ExitId id) const;
  HostAddr site_of(ExitId id) const;
  bool has_entry(GuestAddr pc, EntryKind kind) const;
  static bool contains(HostAddr address);
  bool holds_counter_at(HostAddr address) const;
  struct Position {
    GuestAddr pc;
    Place place;
    bool is_in_row = false;  // or else it is the end of the row before the address
  };
  std::optional<Position> position_at(HostAddr address) const;

  // Whether a thread is waiting for the others to leave.
  bool closing() const { return closed_.load(std::memory_order_relaxed); }
  // Tells the routines of switch.S and direct_syscall.S where things are. The caller is present.
  void show_to_routines(Presence& caller, Scratch& scratch) const;
  uint64_t flushes() const { return flushes_; }

  // Around fork, and for reading what an instrumentation has counted. The caller must not be present.
  void lock();
  void unlock();

 private:
  bool has_one_thread() const { return threads_ <= 1; }
  // Saving and loading take descriptors for a moment, which another thread of the guest's must not notice.
  template <typename Action>
  void with_descriptors(Action action);
  void flush(uint64_t flushes_seen);
  // The caller holds the gate for these.
  void start_afresh(const DecodeOptions& options, Instrumentation* added = nullptr);
  // Does nothing, and returns false, if they take longer than that to leave.
  template <typename Action>
  bool while_all_are_absent(Action action, uint64_t patience_ns = UINT64_MAX);

  std::atomic<bool> counts_blocks_ = false;  // for those who are not present

  Mutex gate_;  // held while the cache is closed; guards presences_
  std::atomic<bool> closed_ = false;
  std::unordered_set<Presence*> presences_;
  std::atomic<size_t> threads_ = 0;
  std::atomic<uint64_t> flushes_ = 0;
  std::atomic<counts::Event> pace_;  // the options', for those who are not present

  Mutex mutex_;
  DecodeOptions options_;
  InstrumentationList instrumentation_;
  std::unique_ptr<CodeStore> store_;
  bool makes_hot_traces_;
  std::atomic<bool> should_promote_ = false;
  std::atomic<CodeProtector*> protector_ = nullptr;
};

}  // namespace skidless::engine
