// Which file each part of an address space comes from.
#pragma once

#include <vector>

#include "common/samples/messages.h"
#include "runtime/guest/memory/range_map.h"
#include "runtime/guest/tool.h"

namespace skidless::profile {

// The address space's lock guards it.
class CodeMap {
 public:
  // perf's unwinder reads its tables through the files' other mappings, so it must be told of them too.
  explicit CodeMap(bool with_file_data) : with_file_data_(with_file_data) {}

  // Whether the change takes away what the front end knows of code in its range.
  bool would_replace_code(const guest::MappingChange& change) const;
  // Returns the code that the front end does not know of yet.
  std::vector<samples::Mapped> apply(const guest::MappingChange& change);
  std::vector<samples::Mapped> name_vdso(GuestRange vdso);
  std::vector<samples::Mapped> all_code() const;

 private:
  struct Source {
    std::string path{samples::kAnonymous};
    std::string copy;
    uint64_t bias = 0;  // an address, less its offset in the file
    uint64_t device = 0;
    samples::FileVersion version;
    bool is_data = false;

    bool operator==(const Source&) const = default;
  };

  static Source source_of(const guest::MappingChange& change);
  static samples::Mapped describe(GuestRange range, const Source& source);
  void announce(GuestRange range, const Source& source, std::vector<samples::Mapped>& news);

  bool with_file_data_;
  guest::RangeMap<Source> files_;
  // A part stays here while it is not executable, since a JIT makes it so again and again.
  guest::RangeMap<Source> code_;
};

}  // namespace skidless::profile
