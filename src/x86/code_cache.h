// The translations of one address space, shared by all of its threads.
//
// Lock order: gate_, mutex_, then whatever the CodeSource takes.
#pragma once

#include <atomic>
#include <map>
#include <optional>
#include <unordered_set>

#include "base/mapping.h"
#include "base/mutex.h"
#include "x86/entry_index.h"
#include "x86/translator.h"

namespace skidless::x86 {

class CodeSource {
 public:
  struct Fetched {
    size_t size = 0;
    bool may_change = false;
    Fault beyond;  // what fetching the byte after them would raise
  };
  // Copies as many executable bytes as there are at `pc`, and as fit.
  virtual Fetched fetch(GuestAddr pc, std::span<uint8_t> buffer) = 0;

 protected:
  ~CodeSource() = default;
};

using ExitId = uint32_t;

class CodeCache final : KnownCalls {
 public:
  static constexpr uint64_t kLeastSize = 128 * kKiB;
  static constexpr uint64_t kDefaultSize = 128 * kMiB;
  static constexpr uint64_t kMostSize = 192 * kMiB;

  // A thread is present from before it looks code up until it has read why it came back.
  class Presence {
   public:
    explicit Presence(CodeCache& cache);
    Presence(const Presence&) = delete;
    Presence& operator=(const Presence&) = delete;
    ~Presence();

    void enter();
    void leave() { present_.store(false, std::memory_order_release); }
    bool present() const { return present_.load(); }

    // The cache's lock guards them, and the thread's own code adds to them.
    BlockCounts block_counts;

   private:
    CodeCache& cache_;
    std::atomic<bool> present_ = false;
  };

  // There can be one in an address space. `size` bounds the translated code.
  CodeCache(CodeSource& source, const DecodeOptions& options, uint64_t size);

  // Where the runtime enters the guest's code at `pc`. Translates it if need be, and then links the
  // exit that asked for it. The caller is present, but may be absent for a while.
  Result<HostAddr, Fault> resolve(Presence& caller, GuestAddr pc, EntryKind kind, std::optional<ExitId> from);
  // The instruction at `pc`, without its bytes.
  std::optional<Instruction> instruction_at(GuestAddr pc);

  // From now on, code does these too. That empties the cache, so the caller must not be present.
  void widen_options(counts::TallySet tallies, bool log_branches);
  void log_calls();
  // Whoever adds an address to the tripwires later must invalidate it.
  void heed(const Tripwires* tripwires);
  bool has_tripwires() const { return tripwires_ != nullptr; }
  // The same for the pace, which changes only once. Returns whether `event` is the pace.
  bool try_to_pace_by(counts::Event event);
  bool is_paced() const { return pace_ != counts::Event::Instructions; }
  // The caller is present.
  bool logs_branches() const { return translator_.options().log_branches; }
  bool logs_calls() const { return translator_.options().log_calls; }

  bool counts_blocks() const { return counts_blocks_; }
  // The caller has left a block at `pc`, in the region of this exit or of this code.
  void correct_block_count(Presence& caller, ExitId exit, GuestAddr pc, int ahead);
  void correct_block_count(Presence& caller, HostAddr code, GuestAddr pc, int ahead);
  void count_outside_blocks(Presence& caller, const Executed& executed);
  // What some threads have run in `range` since they were last asked. They must not be running there,
  // and the caller must not be present.
  std::vector<ExecutedByThread> take_executed(GuestRange range, const SlotFilter& whose);

  // Drops all translations, so that `probes` sees every instruction.
  void set_probes(Probes* probes);

  void invalidate(GuestRange range);
  void invalidate_region_at(HostAddr code);
  void invalidate_region_of(ExitId exit);

  // These take no lock, so a signal handler may call them. The caller is present.
  const Exit& exit(ExitId id) const { return exits_[id].exit; }
  bool contains(HostAddr address) const;
  bool holds_counter_at(HostAddr address) const;
  struct Position {
    GuestAddr pc;
    Place place;
  };
  std::optional<Position> position_at(HostAddr address) const;

  // Whether a thread is waiting for the others to leave.
  bool closing() const { return closed_.load(std::memory_order_relaxed); }
  const void* index_for_lookup_routine() const { return index_.for_lookup_routine(); }
  uint64_t flushes() const { return flushes_; }

  // Around fork.
  void lock();
  void unlock();

 private:
  static constexpr uint32_t kNone = UINT32_MAX;

  struct CachedRegion {
    GuestAddr start;
    uint32_t hot_offset;
    uint32_t cold_offset;
    uint32_t first_row;
    uint32_t first_entry;
    ExitId first_linked = kNone;  // the exits that lead here
    RegionId next_in_page = kNone;
    uint16_t guest_size;
    uint16_t row_count;
    uint8_t entry_count;
    bool stale = false;
  };
  struct CachedExit {
    Exit exit;
    RegionId region;
    ExitId next_linked = kNone;
    bool linked = false;
  };

  // An array that grows in place.
  template <typename T>
  class Table {
   public:
    explicit Table(unsigned number);
    bool make_room(size_t count) { return arena_.make_room(count * sizeof(T)); }
    void push_back(const T& item);
    void clear();
    uint32_t size() const { return size_.load(std::memory_order_acquire); }
    T& operator[](size_t index) const { return reinterpret_cast<T*>(arena_.data())[index]; }
    std::span<T> slice(size_t first, size_t count) const { return {&(*this)[first], count}; }

   private:
    Arena arena_;
    std::atomic<uint32_t> size_ = 0;
  };

  bool is_translated(GuestAddr call) const override;
  bool make_room(const Translation& translation);
  EntryIndex::Found install(const Translation& translation);
  void link(ExitId id, EntryIndex::Found target);
  void aim(const CachedExit& exit, HostAddr target);
  void discard(RegionId id);
  void flush(uint64_t flushes_seen);
  // The caller holds the gate.
  void start_afresh(const DecodeOptions& options);
  void reset();
  const CachedRegion* region_at(HostAddr address) const;
  const Row* row_at(const CachedRegion& region, HostAddr address) const;

  CodeSource& source_;
  uint64_t size_;
  const bool counts_blocks_;

  Mutex gate_;  // held while the cache is closed; guards presences_
  std::atomic<bool> closed_ = false;
  std::unordered_set<Presence*> presences_;
  std::atomic<uint64_t> flushes_ = 0;
  std::atomic<counts::Event> pace_;  // the translator's, for those who are not present

  Mutex mutex_;
  Translator translator_;
  const Tripwires* tripwires_ = nullptr;
  Probes* probes_ = nullptr;
  EntryIndex index_;
  Arena jump_tables_;
  Arena hot_;
  Arena cold_;
  Table<CachedRegion> regions_{0};
  Table<Row> rows_{1};
  Table<CachedExit> exits_{2};
  Table<Entry> entries_{3};
  BlockTable blocks_;
  std::map<GuestAddr, RegionId> regions_by_page_;  // the page of the first byte
};

}  // namespace skidless::x86
