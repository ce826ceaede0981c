#include "base/result.h"

#include <fmt/core.h>

#include <cstring>

namespace skidless {
namespace {

// The length of the well-formed, printable UTF-8 sequence at the start of `text`, or 0.
size_t printable_length(std::string_view text) {
  const auto byte = [&](size_t at) { return at < text.size() ? static_cast<unsigned char>(text[at]) : 0U; };
  const unsigned lead = byte(0);
  if (lead < 0x80) return lead >= 0x20 && lead != 0x7f ? 1 : 0;
  if (lead < 0xc2 || lead > 0xf4) return 0;
  const size_t length = 2 + (lead >= 0xe0 ? 1 : 0) + (lead >= 0xf0 ? 1 : 0);
  unsigned code = lead & (0x7fU >> length);
  for (size_t at = 1; at < length; at++) {
    if ((byte(at) & 0xc0) != 0x80) return 0;
    code = code << 6 | (byte(at) & 0x3f);
  }
  constexpr unsigned kMin[] = {0, 0, 0xa0, 0x800, 0x10000};
  const bool surrogate = code >= 0xd800 && code < 0xe000;
  return code >= kMin[length] && code <= 0x10ffff && !surrogate ? length : 0;
}

}  // namespace

std::string Error::message() const {
  std::string text = fmt::format("skidless: {}\n", printable(what));
  if (!cause.empty()) text += fmt::format("  cause:  {}\n", printable(cause));
  if (!remedy.empty()) text += fmt::format("  remedy: {}\n", printable(remedy));
  return text;
}

std::string describe_errno(long number) {
  const char* text = strerrordesc_np(static_cast<int>(number < 0 ? -number : number));
  return text != nullptr ? text : fmt::format("error {}", number);
}

std::string printable(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const size_t length = printable_length(text);
    if (length == 0) result += fmt::format("\\x{:02x}", static_cast<unsigned char>(text[0]));
    result += text.substr(0, length);
    text.remove_prefix(length == 0 ? 1 : length);
  }
  return result;
}

}  // namespace skidless
