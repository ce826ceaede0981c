#include "common/trace/codec.h"

#include <cstring>
#include <limits>

namespace skidless::trace {
namespace {

constexpr uint8_t kMore = 0x80;

class Encoder {
 public:
  explicit Encoder(std::byte* out) : out_(out) {}
  std::byte* end() const { return out_; }

  void put(uint64_t number) {
    for (; number >= kMore; number >>= 7) *out_++ = static_cast<std::byte>(number | kMore);
    *out_++ = static_cast<std::byte>(number);
  }
  template <typename Enum>
  requires std::is_enum_v<Enum>
  void put(Enum value) { put(static_cast<uint64_t>(value)); }
  void put(GuestAddr address) { put(address.raw); }
  void put(GuestRange range) {
    put(range.start);
    put(range.size());
  }
  void put(Bytes bytes) {
    put(bytes.size());
    if (!bytes.empty()) std::memcpy(out_, bytes.data(), bytes.size());
    out_ += bytes.size();
  }
  void put(std::string_view text) { put(std::as_bytes(std::span(text))); }
  void put(const sys::Args& args) {
    for (const uint64_t argument : args) put(argument);
  }
  void put(const ChangedRegisters& changed) {
    put(changed.mask);
    for (size_t i = 0; i < kRegisterCount; i++) {
      if (changed.has(i)) put(changed.values[i]);
    }
  }

 private:
  std::byte* out_;
};

class Decoder {
 public:
  explicit Decoder(Bytes& in) : in_(in) {}

  bool get(uint64_t& number) {
    number = 0;
    for (int shift = 0; shift < 64 && !in_.empty(); shift += 7) {
      const auto byte = static_cast<uint8_t>(in_.front());
      in_ = in_.subspan(1);
      number |= static_cast<uint64_t>(byte & ~kMore) << shift;
      if (byte < kMore) return true;
    }
    return false;
  }
  bool get(uint32_t& number) { return get_at_most(number, std::numeric_limits<uint32_t>::max()); }
  bool get(bool& flag) { return get_at_most(flag, 1); }
  template <typename Enum>
  requires std::is_enum_v<Enum>
  bool get(Enum& value) { return get_at_most(value, static_cast<uint64_t>(Enum::Last)); }
  bool get(GuestAddr& address) { return get(address.raw); }
  bool get(GuestRange& range) {
    uint64_t size = 0;
    return get(range.start) && get(size) && !__builtin_add_overflow(range.start.raw, size, &range.end.raw);
  }
  bool get(Bytes& bytes) {
    uint64_t size = 0;
    if (!get(size) || size > std::min(in_.size(), kMaxBytes)) return false;
    bytes = in_.first(size);
    in_ = in_.subspan(size);
    return true;
  }
  bool get(std::string_view& text) {
    Bytes bytes;
    if (!get(bytes)) return false;
    text = {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
    return true;
  }
  bool get(sys::Args& args) {
    return std::ranges::all_of(args, [&](uint64_t& argument) { return get(argument); });
  }
  bool get(ChangedRegisters& changed) {
    if (!get_at_most(changed.mask, (1U << kRegisterCount) - 1)) return false;
    for (size_t i = 0; i < kRegisterCount; i++) {
      if (changed.has(i) && !get(changed.values[i])) return false;
    }
    return true;
  }

 private:
  template <typename T>
  bool get_at_most(T& value, uint64_t max) {
    uint64_t number = 0;
    if (!get(number) || number > max) return false;
    value = static_cast<T>(number);
    return true;
  }

  Bytes& in_;
};

template <size_t Tag>
bool decode_as(Decoder& in, Record& record) {
  auto& decoded = record.emplace<Tag>();
  return std::apply([&](auto&... field) { return (in.get(field) && ...); },
                    std::variant_alternative_t<Tag, Record>::fields(decoded));
}

template <size_t... Tags>
constexpr auto decoders(std::index_sequence<Tags...>) {
  return std::array{&decode_as<Tags>...};
}

}  // namespace

std::byte* encode(const Record& record, std::byte* out) {
  Encoder encoder(out);
  encoder.put(record.index());
  std::visit(
      [&]<typename Kind>(const Kind& each) {
        std::apply([&](const auto&... field) { (encoder.put(field), ...); }, Kind::fields(each));
      },
      record);
  return encoder.end();
}

bool decode(Bytes& in, Record& record) {
  static constexpr auto kDecoders = decoders(std::make_index_sequence<std::variant_size_v<Record>>());
  Decoder decoder(in);
  uint64_t tag = 0;
  if (!decoder.get(tag) || tag >= kDecoders.size() || !kDecoders[tag](decoder, record)) return false;
  const auto* event = std::get_if<Event>(&record);
  return event == nullptr || event->instructions <= kMaxInstructions;
}

}  // namespace skidless::trace
