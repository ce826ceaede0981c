#include "runtime/guest/image/handoff.h"

#include <fmt/format.h>

#include <charconv>

#include "base/number.h"
#include "base/text.h"

namespace skidless::guest {
namespace {

constexpr std::string_view kStart = "SKIDLESS_START=";
constexpr std::string_view kExec = "SKIDLESS_EXEC=";
constexpr std::string_view kFilter = "SKIDLESS_FILTER=";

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

bool take_prefix(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

bool parse_start(std::string_view& text, Handoff& handoff) {
  const std::optional<int> shm = parse_number<int>(take_until(text, ','));
  const std::optional<int> runtime = parse_number<int>(take_until(text, ','));
  if (!shm || !runtime) return false;
  OwnFds::Numbers& fds = handoff.inheritance.own_fds;
  fds.fill(-1);
  fds[static_cast<size_t>(OwnFd::RunShm)] = *shm;
  fds[static_cast<size_t>(OwnFd::Runtime)] = *runtime;
  handoff.is_first = true;
  return true;
}

// Takes the filters off the end of the environment.
bool parse_exec(std::string_view& text, Handoff& handoff) {
  if (!from_hex(take_until(text, ','), std::span(&handoff.inheritance, 1))) return false;
  const std::optional<size_t> count = parse_number<size_t>(take_until(text, ','));
  if (!count || *count > handoff.environment.size()) return false;
  for (std::string_view filter : std::span(handoff.environment).last(*count)) {
    if (!take_prefix(filter, kFilter) ||
        !from_hex(filter, std::span(handoff.filters.emplace_back(filter.size() / 2 / sizeof(sock_filter)))))
      return false;
  }
  handoff.environment.resize(handoff.environment.size() - *count);
  return true;
}

}  // namespace

std::optional<Handoff> Handoff::parse(std::span<char*> arguments, std::span<char*> environment) {
  if (arguments.empty() || environment.empty()) return std::nullopt;
  Handoff handoff{.arguments = {arguments.begin(), arguments.end()},
                  .environment = {environment.begin(), environment.end() - 1}};
  std::string_view text = environment.back();
  const bool is_valid = take_prefix(text, kStart) ? parse_start(text, handoff)
                                                  : take_prefix(text, kExec) && parse_exec(text, handoff);
  if (!is_valid) return std::nullopt;
  handoff.path = text;
  return handoff;
}

std::vector<std::string> handoff_variables(const Inheritance& inheritance,
                                           std::span<const std::span<const sock_filter>> filters,
                                           std::string_view path) {
  std::vector<std::string> variables;
  for (const std::span<const sock_filter> filter : filters)
    variables.push_back(fmt::format("{}{}", kFilter, to_hex(filter)));
  variables.push_back(
      fmt::format("{}{},{},{}", kExec, to_hex(std::span(&inheritance, 1)), filters.size(), path));
  return variables;
}

}  // namespace skidless::guest
