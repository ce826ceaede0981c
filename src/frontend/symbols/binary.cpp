#include "frontend/symbols/binary.h"

#include <fcntl.h>

#include <cstdlib>

namespace skidless::symbols {

void stay_offline() { unsetenv("DEBUGINFOD_URLS"); }

std::unique_ptr<Binary> Binary::open(const Fd& file, const std::string& path,
                                     std::span<const std::string> debug_directories) {
  std::unique_ptr<Binary> binary(new Binary);
  for (const std::string& directory : debug_directories) binary->search_path_ += directory + ":";
  // The empty entry is the file's own directory.
  binary->search_path_ += ":.debug:/usr/lib/debug";
  binary->search_path_text_ = binary->search_path_.data();
  binary->callbacks_ = {.find_elf = dwfl_build_id_find_elf,
                        .find_debuginfo = dwfl_standard_find_debuginfo,
                        .section_address = dwfl_offline_section_address,
                        .debuginfo_path = &binary->search_path_text_};
  binary->session_ = dwfl_begin(&binary->callbacks_);
  Fd copy(sys::call(SYS_fcntl, file.get(), F_DUPFD_CLOEXEC, 0));
  if (binary->session_ == nullptr || !copy) return nullptr;
  binary->module_ = dwfl_report_elf(binary->session_, path.c_str(), path.c_str(), copy.get(), 0, true);
  if (binary->module_ == nullptr) return nullptr;
  copy.release();
  dwfl_report_end(binary->session_, nullptr, nullptr);

  GElf_Addr bias = 0;
  Elf* elf = dwfl_module_getelf(binary->module_, &bias);
  GElf_Phdr segment;
  for (int index = 0; gelf_getphdr(elf, index, &segment) != nullptr; index++) {
    if (segment.p_type == PT_LOAD) binary->segments_.push_back(segment);
  }
  return binary;
}

Binary::~Binary() {
  unwinding_.reset();
  expanded_dwarf_.reset();
  dwfl_end(session_);
}

std::optional<uint64_t> Binary::address_of(uint64_t offset) const {
  for (const GElf_Phdr& segment : segments_) {
    if (offset - segment.p_offset < segment.p_filesz) return offset - segment.p_offset + segment.p_vaddr;
  }
  return std::nullopt;
}

// An indirect function's symbol is its resolver's.
std::vector<std::pair<uint64_t, std::string_view>> Binary::entries() const {
  std::vector<std::pair<uint64_t, std::string_view>> entries;
  for (int index = dwfl_module_getsymtab(module_); --index > 0;) {
    GElf_Sym symbol;
    GElf_Addr start = 0;
    const char* name = dwfl_module_getsym_info(module_, index, &symbol, &start, nullptr, nullptr, nullptr);
    if (name == nullptr || *name == 0 || symbol.st_shndx == SHN_UNDEF ||
        (GELF_ST_TYPE(symbol.st_info) != STT_FUNC && GELF_ST_TYPE(symbol.st_info) != STT_NOTYPE))
      continue;
    for (const GElf_Phdr& segment : segments_) {
      if ((segment.p_flags & PF_X) != 0 && start - segment.p_vaddr < segment.p_filesz)
        entries.emplace_back(start - segment.p_vaddr + segment.p_offset, name);
    }
  }
  return entries;
}

std::vector<uint8_t> Binary::build_id() const {
  const unsigned char* bytes = nullptr;
  GElf_Addr address = 0;
  const int size = dwfl_module_build_id(module_, &bytes, &address);
  return size > 0 ? std::vector<uint8_t>(bytes, bytes + size) : std::vector<uint8_t>();
}

const FunctionTable& Binary::functions() { return functions_ ? *functions_ : functions_.emplace(module_); }

// Null if there are none. libdwfl has found the debug file by now, but does not hand it out.
Dwarf* Binary::read_zstd_debug_sections() {
  GElf_Addr bias = 0;
  Elf* elf = dwfl_module_getelf(module_, &bias);
  const char* debug_path = nullptr;
  dwfl_module_info(module_, nullptr, nullptr, nullptr, nullptr, nullptr, nullptr, &debug_path);
  if (debug_path != nullptr) {
    const Fd file(sys::call(SYS_open, debug_path, O_RDONLY | O_CLOEXEC));
    debug_file_.reset(elf = elf_begin(file.get(), ELF_C_READ_MMAP_PRIVATE, nullptr));
    elf_cntl(elf, ELF_C_FDREAD);
  }
  expanded_ = expand_zstd_sections(elf);
  if (!expanded_.empty()) expanded_dwarf_.reset(dwarf_begin_elf(elf, DWARF_C_READ, nullptr));
  return expanded_dwarf_.get();
}

SourceIndex& Binary::sources() {
  if (sources_) return *sources_;
  Dwarf_Addr bias = 0;
  Dwarf* dwarf = dwfl_module_getdwarf(module_, &bias);
  if (Dwarf* whole = read_zstd_debug_sections()) dwarf = whole;
  return sources_.emplace(dwarf, bias);
}

UnwindTable& Binary::unwinding() { return unwinding_ ? *unwinding_ : unwinding_.emplace(module_); }

}  // namespace skidless::symbols
