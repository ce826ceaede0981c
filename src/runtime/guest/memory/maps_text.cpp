#include "runtime/guest/memory/maps_text.h"

#include <fmt/core.h>

#include <charconv>

#include "base/text.h"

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

// Takes the one separator before it too.
template <typename T>
void take_number(std::string_view& text, T& number, int base) {
  text.remove_prefix(std::min<size_t>(1, text.size()));
  text = {std::from_chars(text.begin(), text.end(), number, base).ptr, text.end()};
}

}  // namespace

std::optional<MappedFile> file_mapped_at(std::string_view text, GuestAddr address) {
  while (!text.empty()) {
    const auto heading = parse_heading(take_until(text, '\n'));
    if (!heading || !heading->range.contains(address)) continue;
    std::string_view rest = heading->rest.substr(std::string_view(" rwxp").size());
    MappedFile file;
    take_number(rest, file.offset, 16);
    take_number(rest, file.major, 16);
    take_number(rest, file.minor, 16);
    take_number(rest, file.inode, 10);
    file.is_shared = heading->rest.substr(0, 5).ends_with('s');
    // A System V segment has its id there, which may be 0.
    if (file.inode == 0 && !file.is_shared) break;
    file.offset += address - heading->range.start;
    file.path = rest.substr(std::min(rest.find_first_not_of(' '), rest.size()));
    return file;
  }
  return std::nullopt;
}

std::string guest_maps(std::string_view text, GuestAddr vdso,
                       const std::function<GuestRange(GuestRange)>& guests_part) {
  std::string result;
  bool shown = false;
  while (!text.empty()) {
    const std::string_view line = take_until(text, '\n');
    const auto heading = parse_heading(line);
    if (!heading) {
      if (shown) result.append(line) += '\n';
      continue;
    }
    const GuestRange range = guests_part(heading->range);
    shown = !range.empty();
    if (!shown) continue;
    std::string entry = fmt::format("{:08x}-{:08x}{}", range.start.raw, range.end.raw, heading->rest);
    if (line.ends_with(' ') && (range.end == layout::kStackTop || range.start == vdso)) {
      entry =
          fmt::format("{:{}}{}", entry, kNameColumn, range.end == layout::kStackTop ? "[stack]" : "[vdso]");
    }
    result.append(entry) += '\n';
  }
  return result;
}

}  // namespace skidless::guest
