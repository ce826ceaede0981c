#pragma once

#include <cstdint>
#include <map>
#include <string>

namespace skidless::symbols {

// The names that a JIT gives its code, as lines of "START SIZE NAME" in /tmp/perf-PID.map.
class PerfMap {
 public:
  // The next bytes of the file. A line that makes no sense is skipped.
  void append(std::string_view text);

  // Null if it has none. Where the JIT has used an address twice, the later name counts.
  const std::string* name_at(uint64_t address) const;

 private:
  struct Entry {
    uint64_t start;
    std::string name;
  };

  void add(uint64_t start, uint64_t end, std::string name);

  std::map<uint64_t, Entry> by_end_;
  std::string last_line_;
};

// V8 and CPython end a name with where the function is.
struct JitName {
  std::string_view function;
  std::string_view file;  // empty if the name has none
  uint32_t line = 0;

  static JitName of(std::string_view name);
};

}  // namespace skidless::symbols
