#include "runtime/engine/cache/side_table.h"

#include <bit>
#include <cstring>

#include "runtime/engine/cache/layout.h"
#include "runtime/engine/translator/fragment.h"

namespace skidless::engine {
namespace {

constexpr int kOffsetBits = 10;
static_assert(kMaxFragmentBytes + 1 < 1 << kOffsetBits);
// Nothing spills this one, so it stands for none.
constexpr Reg kNoSpill = Reg::Rsp;

// Fields in a word, the first one lowest.
class BitWriter {
 public:
  template <typename T>
  void put(T value, int width) {
    word_ |= (static_cast<uint64_t>(value) & ((uint64_t{1} << width) - 1)) << used_;
    used_ += width;
  }
  uint64_t word() const { return word_; }

 private:
  uint64_t word_ = 0;
  int used_ = 0;
};

class BitReader {
 public:
  explicit BitReader(uint64_t word) : word_(word) {}

  template <typename T>
  T take(int width) {
    const uint64_t value = word_ & ((uint64_t{1} << width) - 1);
    word_ >>= width;
    return static_cast<T>(value);
  }

 private:
  uint64_t word_;
};

// In 27 bits, without its offset.
BitWriter bits_of(const Place& place) {
  BitWriter bits;
  bits.put(place.ahead.instructions - INT8_MIN, 8);
  for (const Reg reg : place.spilled) bits.put(reg == Reg::None ? kNoSpill : reg, 4);
  bits.put(place.holder, 2);
  bits.put(place.verifying, 1);
  return bits;
}

Place take_place(BitReader& bits) {
  Place place;
  place.ahead.instructions = static_cast<int16_t>(bits.take<int>(8) + INT8_MIN);
  for (Reg& reg : place.spilled) {
    reg = bits.take<Reg>(4);
    if (reg == kNoSpill) reg = Reg::None;
  }
  place.holder = bits.take<Holder>(2);
  place.verifying = bits.take<bool>(1);
  return place;
}

template <typename T>
void append(std::byte*& to, T value) {
  std::memcpy(to, &value, sizeof value);
  to += sizeof value;
}

template <typename T>
T next(const std::byte*& from) {
  T value;
  std::memcpy(&value, from, sizeof value);
  from += sizeof value;
  return value;
}

// Each kind of exit needs one more word.
uint32_t detail_of(const PlacedExit& placed) {
  const Exit& exit = placed.exit;
  if (exit.kind == ExitKind::Link || exit.kind == ExitKind::Forward || exit.kind == ExitKind::Check)
    return static_cast<uint32_t>(placed.site - layout::kHotCode);
  return exit.kind == ExitKind::Trap ? std::bit_cast<uint32_t>(exit.trap) : exit.stack_change;
}

}  // namespace

void SideTable::store_tallies(std::byte* to, const counts::Charge& charge) const {
  for (uint32_t left = tallies_.bits; left != 0; left &= left - 1)
    append(to, charge.tallies[std::countr_zero(left)]);
}

void SideTable::load_tallies(const std::byte* from, counts::Charge& charge) const {
  for (uint32_t left = tallies_.bits; left != 0; left &= left - 1)
    charge.tallies[std::countr_zero(left)] = next<int16_t>(from);
}

void SideTable::store(std::byte* to, const Row& row) const {
  BitWriter bits = bits_of(row.place);
  bits.put(row.host_offset, 16);
  bits.put(row.length, Row::kLengthBits);
  append(to, bits.word());
  append(to, row.place.guest_offset);
  store_tallies(to, row.place.ahead);
}

Row SideTable::row_at(const std::byte* record) const {
  BitReader bits(next<uint64_t>(record));
  Row row{.place = take_place(bits)};
  row.host_offset = bits.take<uint16_t>(16);
  row.length = bits.take<uint16_t>(Row::kLengthBits);
  row.place.guest_offset = next<int32_t>(record);
  load_tallies(record, row.place.ahead);
  return row;
}

void SideTable::store(std::byte* to, const PlacedExit& placed) const {
  const Exit& exit = placed.exit;
  BitWriter bits = bits_of(exit.place);
  bits.put(exit.place.guest_offset, kOffsetBits);  // only a step's is of use
  bits.put(exit.is_of_hot_trace, 1);
  bits.put(exit.kind, 3);
  bits.put(exit.entry, INDEX_KIND_BITS);
  bits.put(reinterpret_cast<uint64_t>(to) - placed.stub.raw, 19);
  append(to, bits.word());
  append(to, exit.target);
  append(to, detail_of(placed));
  store_tallies(to, exit.place.ahead);
}

PlacedExit SideTable::exit_at(const std::byte* record) const {
  const HostAddr address{reinterpret_cast<uint64_t>(record)};
  BitReader bits(next<uint64_t>(record));
  PlacedExit placed{.exit = {.place = take_place(bits)}};
  Exit& exit = placed.exit;
  exit.place.guest_offset = bits.take<int32_t>(kOffsetBits);
  exit.is_of_hot_trace = bits.take<bool>(1);
  exit.kind = bits.take<ExitKind>(3);
  exit.entry = bits.take<EntryKind>(INDEX_KIND_BITS);
  placed.stub = address - bits.take<uint64_t>(19);
  exit.target = next<GuestAddr>(record);
  const auto detail = next<uint32_t>(record);
  placed.site = layout::kHotCode + detail;
  if (exit.kind == ExitKind::Trap) exit.trap = std::bit_cast<Trap>(detail);
  if (exit.kind == ExitKind::Dynamic) exit.stack_change = static_cast<int32_t>(detail);
  load_tallies(record, exit.place.ahead);
  return placed;
}

}  // namespace skidless::engine
