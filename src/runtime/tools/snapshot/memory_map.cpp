#include "runtime/tools/snapshot/memory_map.h"

#include <sys/mman.h>

namespace skidless::snapshot {

trace::Map MemoryMap::Piece::record(GuestRange range) const {
  const uint64_t offset = backing == trace::Backing::Anonymous && path.empty() ? 0 : range.start.raw + bias;
  return {range, protection, grows_down, backing, file, object, offset, path};
}

void MemoryMap::follow(const trace::Record& record) {
  std::visit([this](const auto& each) { see(each); }, record);
}

void MemoryMap::see(const trace::Map& map) {
  const bool is_plain = map.backing == trace::Backing::Anonymous && map.path.empty();
  pieces_.set(map.range,
              {map.protection, map.grows_down, (map.protection & PROT_WRITE) != 0, map.backing, map.file,
               map.object, is_plain ? 0 : map.offset - map.range.start.raw, std::string(map.path)});
}

void MemoryMap::see(const trace::Protect& protect) {
  for (auto [range, piece] : pieces_.within(protect.range)) {
    piece.protection = protect.protection;
    piece.was_writable |= (protect.protection & PROT_WRITE) != 0;
    pieces_.set(range, piece);
  }
}

void MemoryMap::see(const trace::Move& move) {
  const Entry* source = pieces_.find(move.from.start);
  if (source == nullptr) return;
  const Piece piece = source->value;
  if (!move.keeps_old) pieces_.erase(move.from);
  pieces_.set(move.to, piece);
}

}  // namespace skidless::snapshot
