#pragma once

#include <elfutils/libdw.h>

#include <cstdint>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "frontend/symbols/declarations.h"

namespace skidless::symbols {

// The text belongs to the index.
struct SourceLine {
  std::string_view file;  // empty if it is not known
  uint32_t line = 0;
};

struct SourceFunction {
  std::string name;
  SourceLine declared;
  bool is_implicit = false;  // the compiler wrote it, as it does a copy constructor
};

struct SourceFrame {
  const SourceFunction* inlined;  // null for the function that holds the code
  SourceLine at;
};

// Lines and inlined functions, from DWARF. libdw's own look-ups search a whole unit for each address, and
// miss the units that clang and Go leave out of .debug_aranges.
class SourceIndex {
 public:
  // `dwarf` may be null. `bias` is what its addresses lack.
  SourceIndex(Dwarf* dwarf, uint64_t bias);

  // The outermost first, and at least that one.
  void frames_at(uint64_t address, std::vector<SourceFrame>& frames);
  // Of the function that starts at `address`. It has no name.
  SourceFunction declaration_at(uint64_t address);

 private:
  struct Span {
    uint64_t start;
    uint64_t end;
    uint32_t index;
  };
  // A function, or an inlined call.
  struct Scope {
    Dwarf_Die die;
    std::optional<uint32_t> caller;
  };
  struct Unit {
    Dwarf_Die die;
    bool is_indexed = false;
    std::vector<Scope> scopes;
    std::vector<Span> spans;
  };

  static void add_spans(Dwarf_Die& die, size_t index, std::vector<Span>& spans);
  static std::optional<uint32_t> innermost(const std::vector<Span>& spans, uint64_t address);
  static void add_scopes(Unit& unit, Dwarf_Die& parent, std::optional<uint32_t> caller, int depth);
  Unit* unit_at(uint64_t address);
  std::string_view full_path(Dwarf_Die& unit, const char* file);
  SourceLine line_at(Unit& unit, uint64_t address);
  SourceLine line_named_by(Dwarf_Die& die, unsigned file_attribute, unsigned line_attribute);
  SourceFunction declaration_of(Dwarf_Die& function);
  const SourceFunction& function_of(Dwarf_Die& call);

  uint64_t bias_;
  std::vector<Unit> units_;
  std::vector<Span> unit_spans_;
  Declarations declarations_;
  std::unordered_map<const char*, std::string> paths_;
  std::unordered_map<const void*, SourceFunction> functions_;
};

}  // namespace skidless::symbols
