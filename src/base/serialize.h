// One walk over a value, for writing and for reading. A struct lists its members with
// `static auto fields(auto& r) { return std::tie(r.a, r.b); }`. A sequence follows its length, and the
// alternative of a variant its index.
//
// A wire gives the leaves their form, with a `bool leaf(value)` for each type that it takes whole. The one
// here is for messages between the processes of one build, so plain data goes as it lies in memory. What
// users store needs a wire of its own, with a version.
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

// Writes a const `value`, and reads any other, which keeps the memory that it has. False if the input is
// malformed: it may be any bytes at all.
template <typename T>
bool walk(auto&& wire, T& value);

template <size_t kIndex, typename T>
auto& alternative(T& choice) {
  if constexpr (!std::is_const_v<T>) {
    if (choice.index() != kIndex) choice.template emplace<kIndex>();
  }
  return std::get<kIndex>(choice);
}

template <size_t... kIndex>
bool walk_choice(auto& wire, auto& choice, std::index_sequence<kIndex...> /*all*/) {
  auto index = static_cast<uint8_t>(choice.index());
  return wire.leaf(index) && ((index == kIndex && walk(wire, alternative<kIndex>(choice))) || ...);
}

template <typename T>
bool walk_sequence(auto& wire, T& sequence) {
  auto size = static_cast<uint32_t>(sequence.size());
  if (!wire.leaf(size)) return false;
  if constexpr (!std::is_const_v<T>) {
    if (size > wire.in.size()) return false;
    sequence.resize(size);
  }
  if constexpr (Plain<typename T::value_type>) {
    return wire.run(std::span(sequence));
  } else {
    return std::ranges::all_of(sequence, [&](auto& element) -> bool { return walk(wire, element); });
  }
}

template <typename T>
bool walk(auto&& wire, T& value) {
  if constexpr (requires { wire.leaf(value); }) {
    return wire.leaf(value);
  } else if constexpr (requires { value.capacity(); }) {
    return walk_sequence(wire, value);
  } else if constexpr (requires { value.valueless_by_exception(); }) {
    return walk_choice(wire, value, std::make_index_sequence<std::variant_size_v<T>>());
  } else if constexpr (std::is_same_v<const T, const Error>) {
    return walk(wire, value.what) && walk(wire, value.cause) && walk(wire, value.remedy);
  } else {
    return std::apply([&](auto&... field) { return (walk(wire, field) && ...); }, T::fields(value));
  }
}

struct Writer {
  std::vector<std::byte>& out;

  bool leaf(const Plain auto& value) { return run(std::span(&value, 1)); }
  bool run(auto values) {
    const auto bytes = std::as_bytes(values);
    out.insert(out.end(), bytes.begin(), bytes.end());
    return true;
  }
};

struct Reader {
  std::span<const std::byte>& in;

  bool leaf(Plain auto& value) { return run(std::span(&value, 1)); }
  bool run(auto values) {
    if (values.size_bytes() > in.size()) return false;
    std::ranges::copy(in.first(values.size_bytes()), std::as_writable_bytes(values).begin());
    in = in.subspan(values.size_bytes());
    return true;
  }
};

void encode(std::vector<std::byte>& out, const auto& value) { walk(Writer{out}, value); }
// Takes one value off `in`.
[[nodiscard]] bool decode(std::span<const std::byte>& in, auto& value) { return walk(Reader{in}, value); }

}  // namespace skidless::serialize
