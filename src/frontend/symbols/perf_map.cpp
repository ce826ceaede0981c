#include "frontend/symbols/perf_map.h"

#include <filesystem>
#include <fstream>
#include <sstream>

namespace skidless::symbols {

std::string PerfMap::path_for(uint32_t pid) { return "/tmp/perf-" + std::to_string(pid) + ".map"; }

PerfMap::PerfMap(const std::string& path) {
  if (std::error_code ignored; !std::filesystem::is_regular_file(path, ignored)) return;
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    std::istringstream fields(line);
    uint64_t start = 0;
    uint64_t size = 0;
    std::string name;
    if (std::getline(fields >> std::hex >> start >> size >> std::ws, name) && start < start + size)
      add(start, start + size, std::move(name));
  }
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
