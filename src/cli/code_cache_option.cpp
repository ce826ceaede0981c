#include "cli/code_cache_option.h"

#include <fmt/core.h>

#include <charconv>

#include "base/units.h"

namespace skidless::cli {
namespace {

constexpr uint64_t kSmallest = 128 * kKiB;
constexpr uint64_t kLargest = 192 * kMiB;

std::string allowed_range() { return fmt::format("{}K to {}M", kSmallest / kKiB, kLargest / kMiB); }

std::optional<uint64_t> parse_size(std::string_view text) {
  uint32_t number = 0;
  const auto [digits_end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error != std::errc{}) return std::nullopt;
  const std::string_view suffix(digits_end, text.end());
  if (suffix.empty()) return number;
  if (suffix == "K" || suffix == "k") return number * kKiB;
  if (suffix == "M" || suffix == "m") return number * kMiB;
  return std::nullopt;
}

}  // namespace

Option CodeCacheOption::option() {
  return {"--code-cache", "SIZE", fmt::format("Room for each process's translated code, {}", allowed_range()),
          &text_};
}

Result<uint64_t> CodeCacheOption::size() const {
  if (!text_) return uint64_t{0};
  const auto bytes = parse_size(*text_);
  if (bytes && *bytes >= kSmallest && *bytes <= kLargest) return align_up(*bytes, kPageSize);
  return Error{.what = fmt::format("cannot use a code cache of '{}'", *text_),
               .cause = bytes ? "that is out of range" : "a size is a whole number, with K or M after it",
               .remedy = fmt::format("give a size from {}", allowed_range())};
}

}  // namespace skidless::cli
