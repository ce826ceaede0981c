// What the code cache holds, and how fragments enter it, are linked and leave. It takes no lock: CodeCache
// sees to that, and says which calls need none.
#pragma once

#include <map>
#include <optional>
#include <set>

#include "runtime/engine/cache/code_source.h"
#include "runtime/engine/cache/entry_index.h"
#include "runtime/engine/cache/links.h"
#include "runtime/engine/cache/modules.h"
#include "runtime/engine/translator/translator.h"

namespace skidless::engine {

class CodeStore {
 public:
  using Found = EntryIndex::Found;

  CodeStore(CodeSource& source, const DecodeOptions& options, uint64_t size,
            const saved_code::Location* saved);

  // Empties it. No thread may be present.
  void reset(const DecodeOptions& options, const InstrumentationList& instrumentation);
  bool is_empty() const { return general_.fragments().empty(); }

  std::optional<Found> find(GuestAddr pc, EntryKind kind) const;
  // The code around `pc`, if it can be a module and has not been offered as one yet.
  GuestRange claim_module_at(GuestAddr pc);
  void adopt_module(GuestRange guest);
  // Nothing if there is no room.
  Result<std::optional<Found>, Fault> translate(GuestAddr pc, EntryKind kind);
  // Sends the exit to its target, if that has been translated.
  void link(ExitId id);
  std::optional<GuestAddr> forward(ExitId id);
  std::optional<Instruction> instruction_at(GuestAddr pc) const;

  // Leaves the modules there. Returns whether there are any.
  bool discard_fragments(GuestRange range);
  void discard(CachedFragment& fragment);
  // No thread may be present.
  void discard_modules(GuestRange range);

  bool makes_hot_traces() const;
  // Returns how many are of branches that it did not know, or that no hot trace can hold.
  size_t add_samples(std::span<const BranchSample> samples);
  bool should_promote() const;
  // Puts the next round off. Returns whether this one has anything to promote.
  bool start_round();
  // Makes way for hot traces. No thread may be present.
  void promote();

  bool has_work_to_save(GuestRange range) const;
  void save(GuestRange range);
  // Loads the modules again of which other processes of the run have saved much more. No thread may be
  // present.
  void reload_modules();

  // For what is not a module's: steps, code that may change, and all code of a run that saves none.
  const Segment& general() const { return general_; }
  // The translations that start in `range`, discarded ones too.
  std::vector<CountedCode> counted_code(GuestRange range) const;
  const Segment* segment_at(HostAddr code) const;
  std::optional<GuestAddr> take_instruction_from_host();
  const Decoder& decoder() const { return translator_.decoder(); }
  void show_to_lookup_routine(Scratch& scratch) const;

 private:
  std::optional<Found> find_exactly(GuestAddr pc, EntryKind kind) const;

  Result<const Translation*, Fault> translation_of(GuestAddr pc, EntryKind kind, Module* module);
  void aim(const PlacedExit& exit, Found target, uint8_t skipped);
  Found install(const Translation& translation, Module* module);
  void erase_entries(const Segment& segment, const CachedFragment& fragment);
  void cut_forward_links();
  FragmentId id_of(const CachedFragment& fragment) const;
  void tell_of_dropping(const Segment& segment) const;

  CodeSource& source_;
  uint64_t size_;
  const saved_code::Location* saved_;
  uint64_t saves_seen_;
  Translator translator_;

  Arena jump_tables_;
  Segment general_;
  Modules modules_;
  EntryIndex index_;  // of all that this process has translated
  Links links_;
  uint32_t forward_links_ = kEndOfList;
  std::set<GuestAddr> pointer_pages_;  // that those rely on
  std::atomic<uint64_t> instruction_from_host_ = 0;
  std::map<GuestAddr, FragmentId> fragments_by_page_;  // the general segment's, by the page of the first byte

  struct HotTrace {
    GuestRange range;  // what it may depend on
    FragmentId id;
  };
  std::vector<HotTrace> hot_traces_;  // the general segment's
  BranchProfile profile_;
  uint64_t samples_ = 0;
  uint64_t samples_at_promotion_ = 0;
};

}  // namespace skidless::engine
