#include "common/samples/messages.h"

#include <sys/stat.h>

#include <cstring>

#include "base/sys.h"

namespace skidless::samples {
namespace {

using Body = decltype(Message::body);

template <typename T>
concept Sequence = requires(T sequence) {
  sequence.resize(0);
};

// Hands each field of a message's body to `code`, which writes or reads it.
template <typename T, typename Code>
void for_each_field(T& body, Code code) {
  const auto each = [&](auto&... fields) { (code(fields), ...); };
  using Plain = std::remove_const_t<T>;
  if constexpr (std::is_same_v<Plain, Named>) {
    each(body.name, body.by_exec);
  } else if constexpr (std::is_same_v<Plain, Mapped>) {
    auto& file = body.file;
    each(file.range, file.offset, file.major, file.minor, file.inode, file.protection, file.flags, file.name,
         body.version, body.copy);
  } else if constexpr (std::is_same_v<Plain, Sampled>) {
    auto& sample = body.sample;
    each(body.event, sample.ip, sample.period, sample.values, sample.callchain, sample.branches,
         sample.stack);
    if (!sample.stack.empty()) each(sample.registers);
  } else if constexpr (std::is_same_v<Plain, Counted>) {
    each(body.addresses, body.counts);
  } else {
    each(body);
  }
}

struct Encoder {
  std::vector<std::byte>& bytes;

  void append(std::span<const std::byte> more) const { bytes.insert(bytes.end(), more.begin(), more.end()); }
  template <typename T>
  void operator()(const T& field) const {
    if constexpr (Sequence<T>) {
      (*this)(static_cast<uint32_t>(field.size()));
      append(std::as_bytes(std::span(field)));
    } else {
      append(std::as_bytes(std::span(&field, 1)));
    }
  }
};

struct Decoder {
  std::span<const std::byte>& bytes;
  bool& whole;

  void take(std::span<std::byte> into) const {
    whole = whole && into.size() <= bytes.size();
    if (!whole || into.empty()) return;
    std::memcpy(into.data(), bytes.data(), into.size());
    bytes = bytes.subspan(into.size());
  }
  template <typename T>
  void operator()(T& field) const {
    if constexpr (Sequence<T>) {
      uint32_t size = 0;
      (*this)(size);
      whole = whole && size <= bytes.size();
      field.resize(whole ? size : 0);
      take(std::as_writable_bytes(std::span(field)));
    } else {
      take(std::as_writable_bytes(std::span(&field, 1)));
    }
  }
};

// A body that is of that kind already keeps its memory.
template <size_t... Kinds>
void choose_kind(Body& body, size_t kind, std::index_sequence<Kinds...> /*all*/) {
  if (body.index() != kind) ((kind == Kinds ? void(body.emplace<Kinds>()) : void()), ...);
}

}  // namespace

std::optional<FileVersion> FileVersion::of(int fd) {
  struct stat status {};
  if (sys::call(SYS_fstat, fd, &status) != 0 || !S_ISREG(status.st_mode)) return std::nullopt;
  return FileVersion{status.st_ino, status.st_size,
                     status.st_mtim.tv_sec * 1'000'000'000 + status.st_mtim.tv_nsec};
}

void encode(const Message& message, std::vector<std::byte>& bytes) {
  const Encoder encoder{bytes};
  encoder(message.sender);
  encoder(static_cast<uint8_t>(message.body.index()));
  std::visit([&](const auto& body) { for_each_field(body, encoder); }, message.body);
}

bool decode(std::span<const std::byte> bytes, Message& message) {
  bool whole = true;
  const Decoder decoder{bytes, whole};
  uint8_t kind = 0;
  decoder(message.sender);
  decoder(kind);
  if (kind >= std::variant_size_v<Body>) return false;
  choose_kind(message.body, kind, std::make_index_sequence<std::variant_size_v<Body>>());
  std::visit([&](auto& body) { for_each_field(body, decoder); }, message.body);
  return whole && bytes.empty();
}

}  // namespace skidless::samples
