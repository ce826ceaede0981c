#pragma once

#include <cstdint>
#include <map>
#include <string>

namespace skidless::symbols {

// The names that a JIT gives its code, as lines of "START SIZE NAME" in /tmp/perf-PID.map.
class PerfMap {
 public:
  // A line that makes no sense is skipped, and a missing file is empty.
  explicit PerfMap(const std::string& path);
  static std::string path_for(uint32_t pid);

  // Null if it has none. Where the JIT has used an address twice, the later name counts.
  const std::string* name_at(uint64_t address) const;

 private:
  struct Entry {
    uint64_t start;
    std::string name;
  };

  void add(uint64_t start, uint64_t end, std::string name);

  std::map<uint64_t, Entry> by_end_;
};

}  // namespace skidless::symbols
