#include "common/trace/codec.h"

#include <bit>
#include <limits>

#include "base/serialize.h"

namespace skidless::trace {
namespace {

constexpr uint8_t kMore = 0x80;

template <typename T>
concept Number = std::is_unsigned_v<T> || std::is_enum_v<T>;

bool walk_all(auto& wire, auto& numbers) {
  return std::ranges::all_of(numbers, [&](auto& number) { return wire.leaf(number); });
}

bool walk_registers(auto& wire, auto& changed) {
  if (!wire.leaf(changed.mask) || changed.mask >> kRegisterCount != 0) return false;
  for (uint32_t left = changed.mask; left != 0; left &= left - 1) {
    if (!wire.leaf(changed.values[std::countr_zero(left)])) return false;
  }
  return true;
}

struct Encoder {
  std::byte* out;

  bool leaf(Number auto value) {
    auto number = static_cast<uint64_t>(value);
    for (; number >= kMore; number >>= 7) *out++ = static_cast<std::byte>(number | kMore);
    *out++ = static_cast<std::byte>(number);
    return true;
  }
  bool leaf(GuestAddr address) { return leaf(address.raw); }
  bool leaf(GuestRange range) { return leaf(range.start) && leaf(range.size()); }
  bool leaf(Bytes bytes) {
    leaf(bytes.size());
    // std::ranges::copy would go byte by byte.
    out = std::copy_n(bytes.data(), bytes.size(), out);
    return true;
  }
  bool leaf(std::string_view text) { return leaf(std::as_bytes(std::span(text))); }
  bool leaf(const sys::Args& args) { return walk_all(*this, args); }
  bool leaf(const ChangedRegisters& changed) { return walk_registers(*this, changed); }
};

struct Decoder {
  Bytes& in;

  bool leaf(uint64_t& number) {
    uint64_t sum = 0;
    for (size_t i = 0; 7 * i < 64 && i < in.size(); i++) {
      const auto byte = static_cast<uint8_t>(in[i]);
      sum |= static_cast<uint64_t>(byte & ~kMore) << 7 * i;
      if (byte >= kMore) continue;
      in = in.subspan(i + 1);
      number = sum;
      return true;
    }
    return false;
  }
  template <Number T>
  bool leaf(T& value) {
    T last = std::numeric_limits<T>::max();
    if constexpr (std::is_enum_v<T>) last = T::Last;
    uint64_t number = 0;
    if (!leaf(number) || number > static_cast<uint64_t>(last)) return false;
    value = static_cast<T>(number);
    return true;
  }
  bool leaf(GuestAddr& address) { return leaf(address.raw); }
  bool leaf(GuestRange& range) {
    uint64_t size = 0;
    return leaf(range.start) && leaf(size) && !__builtin_add_overflow(range.start.raw, size, &range.end.raw);
  }
  bool leaf(Bytes& bytes) {
    uint64_t size = 0;
    if (!leaf(size) || size > std::min(in.size(), kMaxBytes)) return false;
    bytes = in.first(size);
    in = in.subspan(size);
    return true;
  }
  bool leaf(std::string_view& text) {
    Bytes bytes;
    if (!leaf(bytes)) return false;
    text = {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
    return true;
  }
  bool leaf(sys::Args& args) { return walk_all(*this, args); }
  bool leaf(ChangedRegisters& changed) { return walk_registers(*this, changed = {}); }
};

}  // namespace

std::byte* encode(const Record& record, std::byte* out) {
  Encoder encoder{out};
  serialize::walk(encoder, record);
  return encoder.out;
}

bool decode(Bytes& in, Record& record) {
  if (!serialize::walk(Decoder{in}, record)) return false;
  const auto* event = std::get_if<Event>(&record);
  return event == nullptr || event->instructions <= kMaxInstructions;
}

}  // namespace skidless::trace
