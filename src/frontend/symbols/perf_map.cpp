#include "frontend/symbols/perf_map.h"

#include <sstream>
#include <utility>

#include "base/number.h"
#include "base/text.h"

namespace skidless::symbols {

// As in "JS:*f /app/main.js:12:5" and "py::f:/app/main.py".
JitName JitName::of(std::string_view name) {
  constexpr std::string_view kPython = "py::";
  if (const size_t colon = name.find(':', kPython.size());
      name.starts_with(kPython) && colon != std::string_view::npos)
    return {name.substr(0, colon), name.substr(colon + 1)};
  for (const std::string_view start : {" /", " file:///", " node:", " ["}) {
    const size_t space = name.find(start);
    if (space == std::string_view::npos) continue;
    JitName parts{name.substr(0, space), name.substr(space + 1)};
    if (parts.file.starts_with("file://")) parts.file.remove_prefix(start.size() - 2);
    // The column, if there is one, and then the line.
    for (size_t colon = 0; (colon = parts.file.rfind(':')) != std::string_view::npos;) {
      const auto number = parse_number<uint32_t>(parts.file.substr(colon + 1));
      if (!number) break;
      parts = {parts.function, parts.file.substr(0, colon), *number};
    }
    if (parts.line != 0) return parts;
  }
  return {name};
}

void PerfMap::append(std::string_view text) {
  while (text.find('\n') != std::string_view::npos) {
    std::istringstream fields(std::exchange(last_line_, {}).append(take_until(text, '\n')));
    uint64_t start = 0;
    uint64_t size = 0;
    std::string name;
    if (std::getline(fields >> std::hex >> start >> size >> std::ws, name) && start < start + size)
      add(start, start + size, std::move(name));
  }
  last_line_ += text;
}

void PerfMap::add(uint64_t start, uint64_t end, std::string name) {
  for (auto old = by_end_.upper_bound(start); old != by_end_.end() && old->second.start < end;) {
    if (old->second.start < start) by_end_.emplace(start, old->second);
    old->second.start = end;
    old = old->first <= end ? by_end_.erase(old) : by_end_.end();
  }
  by_end_.emplace(end, Entry{start, std::move(name)});
}

const std::string* PerfMap::name_at(uint64_t address) const {
  const auto entry = by_end_.upper_bound(address);
  return entry != by_end_.end() && entry->second.start <= address ? &entry->second.name : nullptr;
}

}  // namespace skidless::symbols
