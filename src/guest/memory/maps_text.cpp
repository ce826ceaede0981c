#include "guest/memory/maps_text.h"

#include <fmt/core.h>

#include <charconv>

namespace skidless::guest {
namespace {

// Where the kernel starts a mapping's name.
constexpr size_t kNameColumn = 73;

struct Heading {
  GuestRange range;
  std::string_view rest;
};

// smaps has other lines under each heading.
std::optional<Heading> parse_heading(std::string_view line) {
  Heading heading;
  const char* dash = std::from_chars(line.begin(), line.end(), heading.range.start.raw, 16).ptr;
  if (dash == line.begin() || dash == line.end() || *dash != '-') return std::nullopt;
  heading.rest = {std::from_chars(dash + 1, line.end(), heading.range.end.raw, 16).ptr, line.end()};
  return heading;
}

}  // namespace

std::string guest_maps(std::string_view text, Areas& areas, GuestRange stack, GuestRange vdso) {
  std::string result;
  bool shown = false;
  while (!text.empty()) {
    const std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
    const auto heading = parse_heading(line);
    if (!heading) {
      if (shown) result.append(line) += '\n';
      continue;
    }
    const std::vector<Areas::Entry> own = areas.within(heading->range);
    shown = !own.empty();
    if (!shown) continue;
    // The kernel may have merged one of the runtime's with it.
    const GuestRange range{own.front().range.start, own.back().range.end};
    std::string entry = fmt::format("{:08x}-{:08x}{}", range.start.raw, range.end.raw, heading->rest);
    if (line.ends_with(' ') && (range.end == stack.end || range.start == vdso.start)) {
      entry = fmt::format("{:{}}{}", entry, kNameColumn, range.end == stack.end ? "[stack]" : "[vdso]");
    }
    result.append(entry) += '\n';
  }
  return result;
}

}  // namespace skidless::guest
