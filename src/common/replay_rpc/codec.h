// Messages as bytes. Both ends are of one build, so plain data goes as it lies in memory.
#pragma once

#include <cstring>
#include <string>
#include <tuple>
#include <variant>

#include "base/result.h"

namespace skidless::replay_rpc {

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

template <typename T>
void encode(std::string& out, const T& value) {
  if constexpr (Plain<T>) {
    out.append(reinterpret_cast<const char*>(&value), sizeof value);
  } else if constexpr (std::is_same_v<T, std::string>) {
    encode(out, value.size());
    out += value;
  } else if constexpr (Sequence<T>) {
    encode(out, value.size());
    for (const auto& element : value) encode(out, element);
  } else if constexpr (Choice<T>) {
    encode(out, value.index());
    std::visit([&](const auto& chosen) { encode(out, chosen); }, value);
  } else {
    std::apply([&](const auto&... field) { (encode(out, field), ...); }, fields_of(value));
  }
}

template <typename T>
[[nodiscard]] bool decode(std::string_view& in, T& value);

template <typename T, size_t... kIndex>
bool decode_choice(std::string_view& in, T& value, size_t index, std::index_sequence<kIndex...> /*all*/) {
  return ((index == kIndex && decode(in, value.template emplace<kIndex>())) || ...);
}

template <typename T>
bool decode(std::string_view& in, T& value) {
  if constexpr (Plain<T>) {
    if (in.size() < sizeof value) return false;
    std::memcpy(static_cast<void*>(&value), in.data(), sizeof value);
    in.remove_prefix(sizeof value);
    return true;
  } else if constexpr (Sequence<T>) {
    size_t size = 0;
    if (!decode(in, size) || size > in.size()) return false;
    value.resize(size);
    if constexpr (std::is_same_v<T, std::string>) {
      in.remove_prefix(in.copy(value.data(), size));
      return true;
    } else {
      size_t done = 0;
      while (done < size && decode(in, value[done])) done++;
      return done == size;
    }
  } else if constexpr (Choice<T>) {
    size_t index = 0;
    return decode(in, index) &&
           decode_choice(in, value, index, std::make_index_sequence<std::variant_size_v<T>>());
  } else {
    return std::apply([&](auto&... field) { return (decode(in, field) && ...); }, fields_of(value));
  }
}

}  // namespace skidless::replay_rpc
