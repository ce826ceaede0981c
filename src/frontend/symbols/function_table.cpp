#include "frontend/symbols/function_table.h"

#include <dwarf.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <span>
#include <tuple>

#include "frontend/symbols/demangle.h"

namespace skidless::symbols {
namespace {

constexpr int kUnsizedRank = 1 << 20;
// A label, or another entry, can stand between a function's start and an address in it.
constexpr int kMaxNestedSymbols = 8;

// Prefers a symbol with a size, then the name that a caller would write.
int rank_of(const GElf_Sym& symbol, std::string_view name) {
  // glibc's internal aliases come last.
  const int underscores =
      name.starts_with("__GI_") ? 5 : static_cast<int>(std::min<size_t>(name.find_first_not_of('_'), 4));
  const int binding = GELF_ST_BIND(symbol.st_info);
  return (symbol.st_size == 0 ? kUnsizedRank : 0) + 4 * underscores + (binding == STB_LOCAL ? 2 : 0) +
         (binding == STB_WEAK ? 1 : 0);
}

template <typename Visit>
void for_each_section(Elf* elf, Visit visit) {
  size_t names = 0;
  elf_getshdrstrndx(elf, &names);
  for (Elf_Scn* section = elf_nextscn(elf, nullptr); section != nullptr;
       section = elf_nextscn(elf, section)) {
    GElf_Shdr header;
    if (gelf_getshdr(section, &header) == nullptr) continue;
    const char* name = elf_strptr(elf, names, header.sh_name);
    visit(section, header, std::string_view(name != nullptr ? name : ""));
  }
}

std::span<const uint8_t> bytes_of(const Elf_Data* data) {
  if (data == nullptr || data->d_buf == nullptr) return {};
  return {static_cast<const uint8_t*>(data->d_buf), data->d_size};
}

int32_t int32_at(std::span<const uint8_t> bytes, size_t offset) {
  int32_t value = 0;
  std::memcpy(&value, &bytes[offset], sizeof value);
  return value;
}

// By the address of their cells in the global offset table.
std::map<uint64_t, std::string_view> imported_names(Elf* elf) {
  std::map<uint64_t, std::string_view> names;
  for_each_section(elf, [&](Elf_Scn* section, const GElf_Shdr& header, std::string_view /*name*/) {
    GElf_Shdr table;
    Elf_Scn* symbols = header.sh_type == SHT_RELA ? elf_getscn(elf, header.sh_link) : nullptr;
    if (symbols == nullptr || gelf_getshdr(symbols, &table) == nullptr) return;
    GElf_Rela relocation;
    for (int i = 0; gelf_getrela(elf_getdata(section, nullptr), i, &relocation) != nullptr; i++) {
      GElf_Sym symbol;
      const auto index = static_cast<int>(GELF_R_SYM(relocation.r_info));
      if (index == 0 || gelf_getsym(elf_getdata(symbols, nullptr), index, &symbol) == nullptr) continue;
      if (const char* name = elf_strptr(elf, table.sh_link, symbol.st_name))
        names[relocation.r_offset] = name;
    }
  });
  return names;
}

}  // namespace

FunctionTable::FunctionTable(Dwfl_Module* module) {
  add_symbols(module);
  GElf_Addr bias = 0;
  if (Elf* elf = dwfl_module_getelf(module, &bias)) {
    add_plt_entries(elf);
    add_unwind_starts(elf);
  }
  std::ranges::sort(symbols_, {}, [](const Symbol& symbol) {
    return std::tuple(symbol.start, symbol.rank, symbol.name.size(), symbol.name);
  });
  // A symbol without a size goes up to the next, unless it is a label in a function.
  std::vector<Symbol> kept;
  for (const Symbol& symbol : symbols_) {
    if (!kept.empty() && kept.back().start == symbol.start) continue;
    if (!kept.empty() && symbol.start < kept.back().end) {
      if (kept.back().rank >= kUnsizedRank) kept.back().end = symbol.start;
      if (symbol.rank >= kUnsizedRank && symbol.start < kept.back().end) continue;
    }
    kept.push_back(symbol);
  }
  symbols_ = std::move(kept);
}

void FunctionTable::add_symbols(Dwfl_Module* module) {
  const int count = dwfl_module_getsymtab(module);
  for (int index = 1; index < count; index++) {
    GElf_Sym symbol;
    GElf_Addr start = 0;
    GElf_Word section_index = 0;
    Elf* elf = nullptr;
    Dwarf_Addr bias = 0;
    const char* name = dwfl_module_getsym_info(module, index, &symbol, &start, &section_index, &elf, &bias);
    if (name == nullptr || *name == 0 || GELF_ST_TYPE(symbol.st_info) == STT_SECTION) continue;
    GElf_Shdr section;
    if (gelf_getshdr(elf_getscn(elf, section_index), &section) == nullptr ||
        (section.sh_flags & SHF_EXECINSTR) == 0)
      continue;
    const uint64_t end =
        symbol.st_size != 0 ? start + symbol.st_size : section.sh_addr + bias + section.sh_size;
    symbols_.push_back({start, end, rank_of(symbol, name), name});
  }
}

// An entry holds `jmp *cell(%rip)`, and the cell's relocation names the function.
void FunctionTable::add_plt_entries(Elf* elf) {
  constexpr std::array<uint8_t, 2> kJump{0xff, 0x25};
  constexpr size_t kJumpSize = 6;
  const auto names = imported_names(elf);
  for_each_section(elf, [&](Elf_Scn* section, const GElf_Shdr& header, std::string_view section_name) {
    if (!section_name.starts_with(".plt") || header.sh_entsize < kJumpSize) return;
    const auto code = bytes_of(elf_getdata(section, nullptr));
    for (size_t at = 0; header.sh_entsize <= code.size() - at; at += header.sh_entsize) {
      const auto entry = code.subspan(at, header.sh_entsize);
      const auto jump = static_cast<size_t>(
          std::search(entry.begin(), entry.end(), kJump.begin(), kJump.end()) - entry.begin());
      if (jump + kJumpSize > entry.size()) continue;
      const uint64_t start = header.sh_addr + at;
      const auto name =
          names.find(start + jump + kJumpSize + static_cast<uint64_t>(int32_at(entry, jump + 2)));
      if (name != names.end()) symbols_.push_back({start, start + entry.size(), 0, name->second, true});
    }
  });
}

// The search table of .eh_frame_hdr, in the one encoding that linkers write.
void FunctionTable::add_unwind_starts(Elf* elf) {
  constexpr std::array<uint8_t, 4> kEncodings{1, DW_EH_PE_pcrel | DW_EH_PE_sdata4, DW_EH_PE_udata4,
                                              DW_EH_PE_datarel | DW_EH_PE_sdata4};
  constexpr size_t kHeadSize = 12;
  constexpr size_t kRowSize = 8;
  GElf_Phdr segment;
  for (int index = 0; gelf_getphdr(elf, index, &segment) != nullptr; index++) {
    if (segment.p_type != PT_GNU_EH_FRAME) continue;
    const auto table = bytes_of(
        elf_getdata_rawchunk(elf, static_cast<int64_t>(segment.p_offset), segment.p_filesz, ELF_T_BYTE));
    if (table.size() < kHeadSize || !std::ranges::equal(table.first(kEncodings.size()), kEncodings)) continue;
    for (size_t row = kHeadSize; row + kRowSize <= table.size(); row += kRowSize)
      unwind_starts_.push_back(segment.p_vaddr + static_cast<uint64_t>(int32_at(table, row)));
  }
  std::ranges::sort(unwind_starts_);
}

const FunctionTable::Symbol* FunctionTable::symbol_at(uint64_t address) const {
  auto after = std::ranges::upper_bound(symbols_, address, {}, &Symbol::start);
  for (int tries = 0; tries < kMaxNestedSymbols && after != symbols_.begin(); tries++) {
    if (address < (--after)->end) return &*after;
  }
  return nullptr;
}

uint64_t FunctionTable::start_of(uint64_t address) const {
  if (const Symbol* symbol = symbol_at(address)) return symbol->start;
  const auto after = std::ranges::upper_bound(unwind_starts_, address);
  if (after == unwind_starts_.begin()) return address;
  // Code without unwind rules may follow a function that has a name.
  const Symbol* before = symbol_at(after[-1]);
  return before != nullptr ? before->end : after[-1];
}

std::string FunctionTable::name_of(uint64_t start) const {
  const Symbol* symbol = symbol_at(start);
  if (symbol == nullptr) return {};
  return demangled(symbol->name) + (symbol->is_plt_entry ? "@plt" : "");
}

}  // namespace skidless::symbols
