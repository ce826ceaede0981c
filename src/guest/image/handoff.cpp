#include "guest/image/handoff.h"

#include <fmt/format.h>

#include <charconv>

#include "base/number.h"

namespace skidless::guest {
namespace {

constexpr size_t kFixedWords = 6;

template <typename T>
std::string to_hex(std::span<T> items) {
  return fmt::format(
      "{:02x}", fmt::join(std::span(reinterpret_cast<const uint8_t*>(items.data()), items.size_bytes()), ""));
}

template <typename T>
bool from_hex(std::string_view text, std::span<T> items) {
  if (text.size() != 2 * items.size_bytes()) return false;
  auto* bytes = reinterpret_cast<uint8_t*>(items.data());
  for (size_t i = 0; i < items.size_bytes(); i++) {
    if (std::from_chars(&text[2 * i], &text[2 * i] + 2, bytes[i], 16).ec != std::errc{}) return false;
  }
  return true;
}

// Each filter ends with a comma.
bool parse_filters(std::string_view text, std::vector<std::vector<sock_filter>>& filters) {
  for (size_t comma = 0; (comma = text.find(',')) != std::string_view::npos; text.remove_prefix(comma + 1)) {
    if (!from_hex(text.substr(0, comma), std::span(filters.emplace_back(comma / 2 / sizeof(sock_filter)))))
      return false;
  }
  return text.empty();
}

}  // namespace

std::optional<Handoff> Handoff::parse(std::span<char*> command_line) {
  if (command_line.size() < kFixedWords) return std::nullopt;
  Handoff handoff;
  const std::string_view mode = command_line[1];
  handoff.is_first = mode == "start";
  if (handoff.is_first) {
    OwnFds::Numbers& fds = handoff.inheritance.own_fds;
    fds.fill(-1);
    const std::optional<int> ledger = parse_number<int>(command_line[2]);
    const std::optional<int> runtime = parse_number<int>(command_line[3]);
    if (!ledger || !runtime) return std::nullopt;
    fds[static_cast<size_t>(OwnFd::Ledger)] = *ledger;
    fds[static_cast<size_t>(OwnFd::Runtime)] = *runtime;
  } else if (mode != "exec" || !from_hex(command_line[2], std::span(&handoff.inheritance, 1)) ||
             !parse_filters(command_line[3], handoff.filters)) {
    return std::nullopt;
  }
  handoff.path = command_line[4];
  const std::span<char*> rest = command_line.subspan(kFixedWords);
  const long count = parse_number<long>(command_line[5]).value_or(0);
  if (count < 1 || count > std::ssize(rest)) return std::nullopt;
  handoff.arguments.assign(rest.begin(), rest.begin() + count);
  handoff.environment.assign(rest.begin() + count, rest.end());
  return handoff;
}

std::vector<std::string> handoff_words(const Inheritance& inheritance,
                                       std::span<const std::span<const sock_filter>> filters,
                                       std::string_view path, size_t argument_count) {
  std::string filter_text;
  for (const std::span<const sock_filter> filter : filters) filter_text += to_hex(filter) + ',';
  return {"skidless-runtime",
          "exec",
          to_hex(std::span(&inheritance, 1)),
          filter_text,
          std::string(path),
          fmt::to_string(argument_count)};
}

}  // namespace skidless::guest
