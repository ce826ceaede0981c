#include "runtime/engine/cache/module.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "base/hash.h"
#include "runtime/engine/guest_memory.h"

namespace skidless::engine {
namespace {

// Other builds have other keys, so none ever reads this one's entries.
constexpr uint64_t kFormat = 0x01'65'64'6f'63'6c'6b'73;
// Saving costs time in proportion to the whole, so a module must have grown by one part in so many.
constexpr size_t kMinGrowth = 256;
// The same for loading it again.
constexpr size_t kMinLead = 64;
// With the side table and the index.
constexpr uint64_t kEntryPerCodeByte = 2;

// An entry is this, the page hashes, the index, and then each arena at a page of its own.
constexpr size_t kPageHashes = 0;
constexpr size_t kIndex = 1;
constexpr size_t kFirstArena = 2;
constexpr size_t kSections = kFirstArena + Segment::kArenas;
struct Header {
  uint64_t format;
  saved_code::Key key;
  std::array<uint64_t, kSections> sizes;
  uint64_t seal;
  uint64_t checksum;  // of the sections

  // The last is the size of the file.
  std::array<uint64_t, kSections + 1> offsets() const {
    std::array<uint64_t, kSections + 1> offsets{sizeof(Header)};
    for (size_t i = 0; i < kSections; i++) {
      if (i >= kFirstArena) offsets[i] = align_up(offsets[i], kPageSize);
      offsets[i + 1] = offsets[i] + sizes[i];
    }
    return offsets;
  }
};

using Sections = std::array<std::span<const std::byte>, kSections>;

uint64_t checksum_of(const Sections& sections) {
  std::array<uint64_t, kSections> hashes{};
  std::ranges::transform(sections, hashes.begin(), [](auto bytes) { return hash_of(bytes); });
  return hash_of(std::as_bytes(std::span(hashes)));
}

struct Page {
  explicit Page(GuestAddr start)
      : is_readable(read_code_prefix(start, bytes.data(), kPageSize) == kPageSize) {}

  // Never zero.
  uint64_t hash() const { return is_readable ? hash_of(bytes) | 1 : 2; }

  alignas(64) std::array<std::byte, kPageSize> bytes;
  bool is_readable;  // one past the end of its file is not
};

uint64_t hash_of_page(GuestAddr start) { return Page(start).hash(); }

// A few pages tell most files apart. Two that they do not tell apart only replace each other's entry.
saved_code::Key saved_key(GuestRange guest, uint32_t offset, uint64_t context) {
  const std::array<uint64_t, 7> facts{context,
                                      guest.start.raw,
                                      guest.end.raw,
                                      offset,
                                      hash_of_page(guest.start),
                                      hash_of_page((guest.start + guest.size() / 2).page_down()),
                                      hash_of_page(guest.end - kPageSize)};
  return hash_of(std::as_bytes(std::span(facts)));
}

}  // namespace

Module::Module(GuestRange guest, uint32_t offset, uint32_t capacity, counts::TallySet tallies,
               uint64_t context)
    : guest_(guest),
      segment_(offset, capacity, tallies),
      key_(saved_key(guest, offset, context)),
      page_hashes_(guest.size() / kPageSize) {}

bool Module::load(const saved_code::Directory& directory) {
  const auto entry = directory.read(key_);
  if (!entry || adopt(directory, *entry)) return true;
  directory.remove(key_);
  return false;
}

bool Module::adopt(const saved_code::Directory& directory, const saved_code::OpenEntry& entry) {
  Header header{};
  if (sys::call(SYS_pread64, entry.file.get(), &header, sizeof header, 0) != sizeof header) return false;
  const auto offsets = header.offsets();
  if (header.format != kFormat || header.key != key_ || offsets.back() != entry.size ||
      std::ranges::max(header.sizes) > entry.size ||
      header.sizes[kPageHashes] != std::span(page_hashes_).size_bytes()) {
    return false;
  }
  const bool needs_check = !directory.is_checked(entry);
  auto front = Mapping::of_file(entry.file.get(), offsets[kFirstArena], needs_check);
  if (!front) return false;
  file_ = std::move(*front);
  Sections sections;
  for (size_t i = 0; i < kSections; i++) {
    Arena* arena = i >= kFirstArena ? segment_.arenas()[i - kFirstArena] : nullptr;
    if (arena != nullptr && !arena->start_from(entry.file.get(), offsets[i], header.sizes[i], needs_check))
      return false;
    sections[i] = {arena != nullptr ? arena->data() : file_.data() + offsets[i], header.sizes[i]};
  }
  if (needs_check && checksum_of(sections) != header.checksum) return false;
  directory.note_checked(entry);
  std::memcpy(page_hashes_.data(), sections[kPageHashes].data(), sections[kPageHashes].size());
  if (!guest_is_unchanged()) return false;

  saved_index_ = SavedIndex(sections[kIndex], guest_.size());
  segment_.adopt(header.seal);
  loaded_fragments_ = saved_fragments_ = segment_.fragments().size();
  loaded_size_ = entry.size;
  return true;
}

void Module::depend_on(GuestAddr start, std::span<const uint8_t> bytes) {
  const GuestRange fetched = GuestRange::sized(start, bytes.size());
  for (GuestAddr at = start.page_down(); at < fetched.end; at = at + kPageSize) {
    const Page page(at);
    const uint64_t hash = page.hash();
    uint64_t& known = page_hashes_[(at - guest_.start) / kPageSize];
    if (known == 0) known = hash;
    const GuestRange part = fetched.clipped_to(GuestRange::sized(at, kPageSize));
    has_seen_change_ |=
        known != hash || !page.is_readable ||
        std::memcmp(&page.bytes[part.start - at], &bytes[part.start - start], part.size()) != 0;
  }
}

std::vector<const CachedFragment*> Module::discard_if(
    const std::function<bool(const CachedFragment&)>& is_unwanted) {
  const std::span<CachedFragment> all = segment_.fragments();
  if (std::ranges::none_of(all, [&](const CachedFragment& each) { return !each.stale && is_unwanted(each); }))
    return {};
  const HostAddr start = all.front().hot();
  std::vector<bool> is_gone(segment_.capacity() / Translation::kAlignment);
  const auto leads_nowhere = [&](HostAddr code) {
    return segment_.holds(code) && is_gone[(code - start) / Translation::kAlignment];
  };
  const auto for_each_link = [&](const CachedFragment& fragment, const auto& action) {
    for (size_t i = 0; i < fragment.exit_count; i++) {
      const PlacedExit placed = segment_.exit(segment_.exit_id(fragment, i));
      if (placed.exit.kind == ExitKind::Link && leads_nowhere(target_of_displacement(placed.site)))
        action(placed);
    }
  };

  std::vector<const CachedFragment*> discarded;
  // A call is lent only by an earlier fragment.
  for (CachedFragment& fragment : all) {
    if (fragment.stale) continue;
    bool goes = is_unwanted(fragment);
    for_each_link(fragment, [&](const PlacedExit& link) { goes |= link.exit.entry == EntryKind::CallSite; });
    if (!goes) continue;
    segment_.amend({sys::word(&fragment.stale)}, sizeof fragment.stale, [&] { fragment.stale = true; });
    discarded.push_back(&fragment);
    const uint64_t end = &fragment == &all.back() ? segment_.capacity() : (&fragment + 1)->hot() - start;
    for (uint64_t at = fragment.hot() - start; at < end; at += Translation::kAlignment)
      is_gone[at / Translation::kAlignment] = true;
  }
  for (const CachedFragment& fragment : all) {
    if (fragment.stale) continue;
    for_each_link(fragment, [&](const PlacedExit& link) {
      segment_.amend(link.site, sizeof(uint32_t), [&] { store_displacement(link.site, link.stub); });
    });
  }

  std::vector<SavedIndex::Cell> kept;
  std::ranges::remove_copy_if(
      saved_index_.cells(), std::back_inserter(kept),
      [&](const SavedIndex::Cell& cell) { return leads_nowhere(start + cell.hot_offset()); });
  thinned_index_ = SavedIndex::bytes_of(std::move(kept), guest_.size());
  saved_index_ = SavedIndex(thinned_index_, guest_.size());
  return discarded;
}

bool Module::guest_is_unchanged() const {
  for (size_t i = 0; i < page_hashes_.size(); i++) {
    if (page_hashes_[i] != 0 && page_hashes_[i] != hash_of_page(guest_.start + i * kPageSize)) return false;
  }
  return true;
}

bool Module::is_worth_saving() const {
  return segment_.fragments().size() > saved_fragments_ + saved_fragments_ / kMinGrowth;
}

bool Module::is_behind(const saved_code::Directory& directory) const {
  const uint64_t own = std::max(loaded_size_, kEntryPerCodeByte * segment_.code_size());
  return directory.size_of(key_) > own + own / kMinLead + kSections * kPageSize;
}

std::vector<std::byte> Module::whole_index() const {
  std::vector<SavedIndex::Cell> cells;
  for (const CachedFragment& fragment : new_fragments()) {
    if (fragment.stale) continue;
    for (const Entry& entry : segment_.entries_of(fragment)) {
      cells.emplace_back(fragment.start + entry.guest_offset - guest_.start, entry.kind,
                         fragment.hot_offset + entry.host_offset - segment_.offset(), entry.prologue_size);
    }
  }
  return saved_index_.with(std::move(cells), guest_.size());
}

void Module::save(const saved_code::Directory& directory) {
  saved_fragments_ = segment_.fragments().size();
  const std::vector<std::byte> index = whole_index();
  Sections sections{std::as_bytes(std::span(page_hashes_)), index};
  std::ranges::transform(segment_.arenas(), sections.begin() + kFirstArena,
                         [](const Arena* arena) { return std::span(arena->data(), arena->used()); });
  Header header{.format = kFormat, .key = key_, .seal = segment_.seal()};
  std::ranges::transform(sections, header.sizes.begin(), [](auto bytes) { return bytes.size(); });
  const auto offsets = header.offsets();
  // Another process may have got further meanwhile.
  if (directory.size_of(key_) >= offsets.back()) return;
  if (has_seen_change_ || !guest_is_unchanged() || !segment_.is_intact()) return;

  header.checksum = checksum_of(sections);
  std::vector<saved_code::Part> parts{{0, std::as_bytes(std::span(&header, 1))}};
  for (size_t i = 0; i < kSections; i++) parts.push_back({offsets[i], sections[i]});
  directory.write(key_, parts);
}

}  // namespace skidless::engine
