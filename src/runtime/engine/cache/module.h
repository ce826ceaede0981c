// The code of one mapped file, with a segment of its own. The segment can be saved, and another process that
// has the same bytes at the same address can map it and go on from there.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "base/mapping.h"
#include "common/saved_code/directory.h"
#include "runtime/engine/cache/saved_index.h"
#include "runtime/engine/cache/segment.h"

namespace skidless::engine {

class Module {
 public:
  // `context` stands for all else that translations depend on. The segment starts out empty.
  Module(GuestRange guest, uint32_t offset, uint32_t capacity, counts::TallySet tallies, uint64_t context);

  GuestRange guest() const { return guest_; }
  Segment& segment() { return segment_; }
  const SavedIndex& saved_index() const { return saved_index_; }
  // Those that this process has made.
  std::span<const CachedFragment> new_fragments() const {
    return segment_.fragments().subspan(loaded_fragments_);
  }

  // Takes the saved segment if it is whole and was made from the guest's bytes as they are now. After a
  // failure, the module must not be used.
  bool load(const saved_code::Directory& directory);
  // These bytes have been fetched for a translation.
  void depend_on(GuestAddr start, std::span<const uint8_t> bytes);
  // Also discards those that lend a call from them, cuts the module's own branches to them all, and takes
  // them out of the saved index. No thread may be present.
  std::vector<const CachedFragment*> discard_if(
      const std::function<bool(const CachedFragment&)>& is_unwanted);
  bool is_worth_saving() const;
  // Whether another process has saved much more of it than this one has.
  bool is_behind(const saved_code::Directory& directory) const;
  // No exit may be linked to another segment.
  void save(const saved_code::Directory& directory);

  // Branches from other segments.
  uint32_t first_link = kEndOfList;

 private:
  bool adopt(const saved_code::Directory& directory, const saved_code::OpenEntry& entry);
  bool guest_is_unchanged() const;
  std::vector<std::byte> whole_index() const;

  GuestRange guest_;
  Segment segment_;
  saved_code::Key key_;
  // For each page of the guest's, its hash, or zero if no translation depends on it.
  std::vector<uint64_t> page_hashes_;
  // A write to the file shows through its mappings. Even if it is undone, translations may have seen it.
  bool has_seen_change_ = false;
  Mapping file_;
  SavedIndex saved_index_;
  std::vector<std::byte> thinned_index_;  // its bytes, once fragments have been discarded
  size_t loaded_fragments_ = 0;
  size_t saved_fragments_ = 0;
  uint64_t loaded_size_ = 0;
};

}  // namespace skidless::engine
