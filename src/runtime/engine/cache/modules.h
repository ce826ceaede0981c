// The modules of one code cache: which there are, and where their segments lie.
//
// The cache's lock guards changes. Finding takes no lock, so a module goes only while no thread is present.
#pragma once

#include <atomic>
#include <memory>
#include <vector>

#include "base/non_copyable.h"
#include "common/saved_code/location.h"
#include "runtime/engine/cache/entry_index.h"
#include "runtime/engine/cache/module.h"

namespace skidless::engine {

class Modules : NonCopyable {
 public:
  Modules();
  ~Modules();

  bool is_empty() const { return by_offset_.empty(); }
  Module* at(GuestAddr pc) const;
  Module* at(HostAddr code) const;
  // The entry in saved code.
  std::optional<EntryIndex::Found> find(GuestAddr pc, EntryKind kind) const;
  std::vector<Module*> within(GuestRange range) const;

  // Whether the code may become a module. It counts as declined until `add` has made it one.
  bool claim(GuestRange guest);
  // Makes one, with its saved code if there is any, and enters that in the jump tables. It may decline.
  void add(GuestRange guest, const DecodeOptions& options, uint64_t instrumentation_key,
           const saved_code::Location& location, std::optional<uint32_t> offset = std::nullopt);
  // Its saved index has been replaced. No thread may be present.
  void show_index_of(const Module& module);
  void remove(const Module& module);
  void clear();

  // A change to a part of a module is a patch, and more may follow. So that code is no module again until
  // all of it has been replaced. Call this before the modules in `range` are removed.
  void note_change(GuestRange range);

  const void* for_lookup_routine() const { return &first_; }

 private:
  struct Node;

  std::optional<uint32_t> free_place(uint32_t capacity) const;

  std::atomic<Node*> first_ = nullptr;  // the largest, which most lookups are for
  std::vector<std::unique_ptr<Node>> by_offset_;
  std::vector<GuestRange> declined_;
};

}  // namespace skidless::engine
