#include "frontend/debug/gdb/text.h"

#include <fmt/format.h>

#include <charconv>

#include "base/result.h"
#include "base/text.h"

namespace skidless::debug {
namespace {

constexpr char kEscape = '}';
constexpr char kEscapeMask = 0x20;

}  // namespace

std::string to_hex(std::string_view bytes) {
  return fmt::format("{:02x}", fmt::join(std::as_bytes(std::span(bytes)), ""));
}

std::optional<std::string> from_hex(std::string_view hex) {
  if (hex.size() % 2 != 0) return std::nullopt;
  std::string bytes;
  for (; !hex.empty(); hex.remove_prefix(2)) {
    uint8_t byte = 0;
    if (std::from_chars(hex.data(), hex.data() + 2, byte, 16).ptr != hex.data() + 2) return std::nullopt;
    bytes += static_cast<char>(byte);
  }
  return bytes;
}

std::string escaped(std::string_view bytes) {
  std::string text;
  text.reserve(bytes.size());
  for (const char byte : bytes) {
    const bool is_special = byte == '#' || byte == '$' || byte == '*' || byte == kEscape;
    if (is_special) text += kEscape;
    text += is_special ? static_cast<char>(byte ^ kEscapeMask) : byte;
  }
  return text;
}

std::optional<std::string> unescaped(std::string_view text) {
  std::string bytes;
  for (size_t i = 0; i < text.size(); i++) {
    const bool is_escaped = text[i] == kEscape;
    if (is_escaped && ++i == text.size()) return std::nullopt;
    bytes += is_escaped ? static_cast<char>(text[i] ^ kEscapeMask) : text[i];
  }
  return bytes;
}

std::string xml_text(std::string_view text) {
  std::string xml;
  for (const char letter : printable(text)) {
    switch (letter) {
      case '&': xml += "&amp;"; break;
      case '<': xml += "&lt;"; break;
      case '>': xml += "&gt;"; break;
      case '"': xml += "&quot;"; break;
      default: xml += letter;
    }
  }
  return xml;
}

uint64_t Arguments::number() {
  uint64_t value = 0;
  const auto [end, error] = std::from_chars(rest_.begin(), rest_.end(), value, 16);
  rest_ = {end, rest_.end()};
  is_valid_ &= error == std::errc{};
  return value;
}

bool Arguments::skip(std::string_view text) {
  if (!rest_.starts_with(text)) return false;
  rest_.remove_prefix(text.size());
  return true;
}

std::string_view Arguments::until(char separator) { return take_until(rest_, separator); }

std::string Arguments::bytes(uint64_t count) {
  const auto read = count <= rest_.size() / 2 ? from_hex(rest_.substr(0, 2 * count)) : std::nullopt;
  is_valid_ &= read.has_value();
  if (read) rest_.remove_prefix(2 * count);
  return read.value_or("");
}

std::string Arguments::bytes() { return bytes(rest_.size() / 2); }

uint32_t Arguments::thread() {
  const auto id = [this] { return skip("-1") ? 0 : number(); };
  if (skip("p")) {
    id();
    if (!skip(".")) return 0;
  }
  const uint64_t tid = id();
  is_valid_ &= tid <= UINT32_MAX;
  return static_cast<uint32_t>(tid);
}

}  // namespace skidless::debug
