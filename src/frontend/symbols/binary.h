// An executable or a library, with its separate debug file if there is one. Each part is read when it is
// first needed, and one that is missing or broken is just empty.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/fd.h"
#include "base/non_copyable.h"
#include "frontend/symbols/function_table.h"
#include "frontend/symbols/source_index.h"
#include "frontend/symbols/unwind_table.h"
#include "frontend/symbols/zstd_sections.h"

namespace skidless::symbols {

// Keeps elfutils from asking a server for debug files. It changes the environment.
void stay_offline();

class Binary : NonCopyable {
 public:
  // Null unless it is an ELF file. Debug files are looked for in `debug_directories`, then in the usual
  // places.
  static std::unique_ptr<Binary> open(const Fd& file, const std::string& path,
                                      std::span<const std::string> debug_directories);
  ~Binary();

  // The address that the linker gave to this offset in the file.
  std::optional<uint64_t> address_of(uint64_t offset) const;
  std::vector<uint8_t> build_id() const;

  // The offset in the file and the mangled name of each function's symbol, aliases too.
  std::vector<std::pair<uint64_t, std::string_view>> entries() const;

  const FunctionTable& functions();
  SourceIndex& sources();
  UnwindTable& unwinding();

 private:
  Dwarf* read_zstd_debug_sections();

  std::string search_path_;
  char* search_path_text_ = nullptr;
  Dwfl_Callbacks callbacks_{};
  Dwfl* session_ = nullptr;
  Dwfl_Module* module_ = nullptr;
  std::vector<GElf_Phdr> segments_;
  // For those sections.
  std::unique_ptr<Elf, int (*)(Elf*)> debug_file_{nullptr, elf_end};
  SectionContents expanded_;
  std::unique_ptr<Dwarf, int (*)(Dwarf*)> expanded_dwarf_{nullptr, dwarf_end};
  std::optional<FunctionTable> functions_;
  std::optional<SourceIndex> sources_;
  std::optional<UnwindTable> unwinding_;
};

}  // namespace skidless::symbols
