#include "frontend/symbols/source_index.h"

#include <dwarf.h>

#include <algorithm>
#include <filesystem>
#include <utility>

namespace skidless::symbols {
namespace {

std::optional<uint64_t> number_in(Dwarf_Attribute* attribute) {
  Dwarf_Word number = 0;
  return dwarf_formudata(attribute, &number) == 0 ? std::optional(number) : std::nullopt;
}

bool can_hold_code(int tag) {
  return tag == DW_TAG_namespace || tag == DW_TAG_module || tag == DW_TAG_lexical_block ||
         tag == DW_TAG_try_block || tag == DW_TAG_catch_block || tag == DW_TAG_structure_type ||
         tag == DW_TAG_class_type;
}

}  // namespace

SourceIndex::SourceIndex(Dwarf* dwarf, uint64_t bias) : bias_(bias) {
  Dwarf_CU* unit = nullptr;
  Dwarf_Die die;
  uint8_t type = 0;
  while (dwarf != nullptr && dwarf_get_units(dwarf, unit, &unit, nullptr, &type, &die, nullptr) == 0) {
    if (type != DW_UT_compile && type != DW_UT_skeleton) continue;
    add_spans(die, units_.size(), unit_spans_);
    units_.push_back({die});
  }
  std::ranges::stable_sort(unit_spans_, {}, &Span::start);
}

void SourceIndex::add_spans(Dwarf_Die& die, size_t index, std::vector<Span>& spans) {
  Dwarf_Addr base = 0;
  Dwarf_Addr start = 0;
  Dwarf_Addr end = 0;
  for (ptrdiff_t next = 0; (next = dwarf_ranges(&die, next, &base, &start, &end)) > 0;) {
    // What the linker has discarded is at 0.
    if (start != 0 && start < end) spans.push_back({start, end, static_cast<uint32_t>(index)});
  }
}

// Spans nest, and an inner one comes after the outer.
std::optional<uint32_t> SourceIndex::innermost(const std::vector<Span>& spans, uint64_t address) {
  const auto after = std::ranges::upper_bound(spans, address, {}, &Span::start);
  const auto found = std::find_if(std::reverse_iterator(after), spans.rend(),
                                  [&](const Span& span) { return address < span.end; });
  return found != spans.rend() ? std::optional(found->index) : std::nullopt;
}

void SourceIndex::add_scopes(Unit& unit, Dwarf_Die& parent, std::optional<uint32_t> caller, int depth) {
  Dwarf_Die die;
  if (depth > kMaxDepth || dwarf_child(&parent, &die) != 0) return;
  do {
    const int tag = dwarf_tag(&die);
    if (can_hold_code(tag)) add_scopes(unit, die, caller, depth + 1);
    if (tag != DW_TAG_subprogram && tag != DW_TAG_inlined_subroutine) continue;
    const auto index = static_cast<uint32_t>(unit.scopes.size());
    const size_t spans_before = unit.spans.size();
    add_spans(die, index, unit.spans);
    const bool has_code = unit.spans.size() != spans_before;
    if (has_code) unit.scopes.push_back({die, tag == DW_TAG_subprogram ? std::nullopt : caller});
    // A lambda's code can be described inside a function that has none.
    add_scopes(unit, die, has_code ? index : caller, depth + 1);
  } while (dwarf_siblingof(&die, &die) == 0);
}

SourceIndex::Unit* SourceIndex::unit_at(uint64_t address) {
  const auto index = innermost(unit_spans_, address);
  if (!index) return nullptr;
  Unit& unit = units_[*index];
  if (!std::exchange(unit.is_indexed, true)) {
    add_scopes(unit, unit.die, std::nullopt, 0);
    std::ranges::stable_sort(unit.spans, {}, &Span::start);
  }
  return &unit;
}

std::string_view SourceIndex::full_path(Dwarf_Die& unit, const char* file) {
  if (file == nullptr) return {};
  const auto [entry, is_new] = paths_.try_emplace(file);
  if (is_new) {
    Dwarf_Attribute attribute;
    const char* directory = dwarf_formstring(dwarf_attr(&unit, DW_AT_comp_dir, &attribute));
    // Distributions build in ".", which their file names already start with.
    const bool is_absolute = directory != nullptr && *directory == '/';
    entry->second = (std::filesystem::path(is_absolute ? directory : "") / file).lexically_normal();
  }
  return entry->second;
}

SourceLine SourceIndex::line_at(Unit& unit, uint64_t address) {
  Dwarf_Line* row = dwarf_getsrc_die(&unit.die, address);
  int line = 0;
  if (row == nullptr || dwarf_lineno(row, &line) != 0) return {};
  return {full_path(unit.die, dwarf_linesrc(row, nullptr, nullptr)), static_cast<uint32_t>(line)};
}

SourceLine SourceIndex::line_named_by(Dwarf_Die& die, unsigned file_attribute, unsigned line_attribute) {
  Dwarf_Attribute attribute;
  const auto line = number_in(dwarf_attr_integrate(&die, line_attribute, &attribute));
  const auto file = number_in(dwarf_attr_integrate(&die, file_attribute, &attribute));
  Dwarf_Die unit;
  Dwarf_Files* files = nullptr;
  if (!line || !file ||
      dwarf_cu_die(attribute.cu, &unit, nullptr, nullptr, nullptr, nullptr, nullptr, nullptr) == nullptr ||
      dwarf_getsrcfiles(&unit, &files, nullptr) != 0) {
    return {};
  }
  return {full_path(unit, dwarf_filesrc(files, *file, nullptr, nullptr)), static_cast<uint32_t>(*line)};
}

SourceFunction SourceIndex::declaration_of(Dwarf_Die& function) {
  Dwarf_Die placed = declarations_.placed(function);
  return {.declared = line_named_by(placed, DW_AT_decl_file, DW_AT_decl_line),
          .is_implicit = is_implicit(function)};
}

const SourceFunction& SourceIndex::function_of(Dwarf_Die& call) {
  Dwarf_Attribute attribute;
  Dwarf_Die origin;
  if (dwarf_formref_die(dwarf_attr(&call, DW_AT_abstract_origin, &attribute), &origin) == nullptr)
    origin = call;
  const auto [entry, is_new] = functions_.try_emplace(origin.addr);
  if (!is_new) return entry->second;
  entry->second = declaration_of(origin);
  entry->second.name = declarations_.name_of(origin);
  return entry->second;
}

void SourceIndex::frames_at(uint64_t address, std::vector<SourceFrame>& frames) {
  address -= bias_;
  frames.clear();
  SourceLine at;
  if (Unit* unit = unit_at(address)) {
    at = line_at(*unit, address);
    for (auto index = innermost(unit->spans, address); index;) {
      Scope& scope = unit->scopes[*index];
      index = scope.caller;
      if (!index) break;
      frames.push_back({&function_of(scope.die), at});
      at = line_named_by(scope.die, DW_AT_call_file, DW_AT_call_line);
    }
  }
  frames.push_back({nullptr, at});
  std::ranges::reverse(frames);
}

SourceFunction SourceIndex::declaration_at(uint64_t address) {
  address -= bias_;
  Unit* unit = unit_at(address);
  if (unit == nullptr) return {};
  SourceFunction function;
  for (auto index = innermost(unit->spans, address); index;) {
    Scope& scope = unit->scopes[*index];
    index = scope.caller;
    if (!index) function = declaration_of(scope.die);
  }
  if (function.declared.file.empty()) function.declared = line_at(*unit, address);
  return function;
}

}  // namespace skidless::symbols
