#pragma once

#include <elfutils/libdwfl.h>

#include <cstdint>
#include <string>
#include <vector>

namespace skidless::symbols {

// Where a file's functions start and end, and their names if it has not been stripped of them.
class FunctionTable {
 public:
  explicit FunctionTable(Dwfl_Module* module);

  // The address itself, if nothing is known of it.
  uint64_t start_of(uint64_t address) const;
  // Demangled, or empty.
  std::string name_of(uint64_t start) const;

 private:
  struct Symbol {
    uint64_t start;
    uint64_t end;
    int rank;  // of aliases, the lowest is shown
    std::string_view name;
    bool is_plt_entry = false;
  };

  void add_symbols(Dwfl_Module* module);
  void add_plt_entries(Elf* elf);
  void add_unwind_starts(Elf* elf);
  const Symbol* symbol_at(uint64_t address) const;

  std::vector<Symbol> symbols_;
  // Stripping leaves these.
  std::vector<uint64_t> unwind_starts_;
};

}  // namespace skidless::symbols
