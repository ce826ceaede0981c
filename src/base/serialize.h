// Messages between the processes of one build, so plain data goes as it lies in memory. Any other struct
// lists its members with `static auto fields(auto& r) { return std::tie(r.a, r.b); }`. What users store has a
// codec of its own, with a version.
#pragma once

#include <algorithm>
#include <span>
#include <tuple>
#include <variant>
#include <vector>

#include "base/result.h"

namespace skidless::serialize {

template <typename T>
concept Plain = std::is_trivially_copyable_v<T>;
template <typename T>
concept Sequence = requires(T sequence) {
  sequence.resize(0);
};
template <typename T>
concept Choice = requires(T choice) {
  choice.valueless_by_exception();
};

template <typename T>
auto fields_of(T& value) {
  if constexpr (std::is_same_v<std::remove_const_t<T>, Error>) {
    return std::tie(value.what, value.cause, value.remedy);
  } else {
    return T::fields(value);
  }
}

inline void append(std::vector<std::byte>& out, std::span<const std::byte> bytes) {
  out.insert(out.end(), bytes.begin(), bytes.end());
}

template <typename T>
void encode(std::vector<std::byte>& out, const T& value) {
  if constexpr (Plain<T>) {
    append(out, std::as_bytes(std::span(&value, 1)));
  } else if constexpr (Sequence<T>) {
    encode(out, static_cast<uint32_t>(value.size()));
    if constexpr (Plain<typename T::value_type>) {
      append(out, std::as_bytes(std::span(value)));
    } else {
      for (const auto& element : value) encode(out, element);
    }
  } else if constexpr (Choice<T>) {
    encode(out, static_cast<uint8_t>(value.index()));
    std::visit([&](const auto& chosen) { encode(out, chosen); }, value);
  } else {
    std::apply([&](const auto&... field) { (encode(out, field), ...); }, fields_of(value));
  }
}

// Takes one value off `in`, which may be any bytes at all. `value` keeps the memory that it has.
template <typename T>
[[nodiscard]] bool decode(std::span<const std::byte>& in, T& value);

inline bool take(std::span<const std::byte>& in, std::span<std::byte> into) {
  if (into.size() > in.size()) return false;
  std::ranges::copy(in.first(into.size()), into.begin());
  in = in.subspan(into.size());
  return true;
}

template <typename T, size_t... kIndex>
bool decode_choice(std::span<const std::byte>& in, T& value, size_t index,
                   std::index_sequence<kIndex...> /*all*/) {
  return ((index == kIndex && decode(in, value.index() == kIndex ? std::get<kIndex>(value)
                                                                 : value.template emplace<kIndex>())) ||
          ...);
}

template <typename T>
bool decode(std::span<const std::byte>& in, T& value) {
  if constexpr (Plain<T>) {
    return take(in, std::as_writable_bytes(std::span(&value, 1)));
  } else if constexpr (Sequence<T>) {
    uint32_t size = 0;
    if (!decode(in, size) || size > in.size()) return false;
    value.resize(size);
    if constexpr (Plain<typename T::value_type>) {
      return take(in, std::as_writable_bytes(std::span(value)));
    } else {
      return std::ranges::all_of(value, [&](auto& element) { return decode(in, element); });
    }
  } else if constexpr (Choice<T>) {
    uint8_t index = 0;
    return decode(in, index) &&
           decode_choice(in, value, index, std::make_index_sequence<std::variant_size_v<T>>());
  } else {
    return std::apply([&](auto&... field) { return (decode(in, field) && ...); }, fields_of(value));
  }
}

}  // namespace skidless::serialize
