#include "frontend/symbols/declarations.h"

#include <dwarf.h>
#include <fmt/core.h>

#include "frontend/symbols/demangle.h"

namespace skidless::symbols {
namespace {

const char* text_in(Dwarf_Die& die, unsigned name) {
  Dwarf_Attribute attribute;
  return dwarf_formstring(dwarf_attr_integrate(&die, name, &attribute));
}

bool is_scope(int tag) {
  return tag == DW_TAG_namespace || tag == DW_TAG_structure_type || tag == DW_TAG_class_type ||
         tag == DW_TAG_union_type || tag == DW_TAG_subprogram;
}

// A definition can stand outside of its class, and a copy anywhere.
Dwarf_Die first_declaration(Dwarf_Die die) {
  for (const unsigned link : {DW_AT_abstract_origin, DW_AT_abstract_origin, DW_AT_specification}) {
    Dwarf_Attribute attribute;
    if (Dwarf_Die earlier; dwarf_formref_die(dwarf_attr(&die, link, &attribute), &earlier) != nullptr)
      die = earlier;
  }
  return die;
}

bool is_closure(Dwarf_Die& type) {
  Dwarf_Die member;
  if (dwarf_child(&type, &member) != 0) return false;
  do {
    const char* name = text_in(member, DW_AT_name);
    if (name != nullptr && std::string_view(name).starts_with("operator()")) return true;
  } while (dwarf_siblingof(&member, &member) == 0);
  return false;
}

std::string own_name(Dwarf_Die& entity) {
  if (const char* name = text_in(entity, DW_AT_name)) return name;
  if (dwarf_tag(&entity) == DW_TAG_namespace) return "(anonymous namespace)";
  if (!is_closure(entity)) return "[unnamed]";
  int line = 0;
  int column = 0;
  dwarf_decl_line(&entity, &line);
  dwarf_decl_column(&entity, &column);
  return fmt::format("{{lambda@{}:{}}}", line, column);
}

}  // namespace

// GCC calls lambdas and OpenMP's bodies artificial too.
bool is_implicit(Dwarf_Die& function) {
  const char* name = text_in(function, DW_AT_name);
  return dwarf_hasattr_integrate(&function, DW_AT_artificial) != 0 &&
         dwarf_hasattr_integrate(&function, DW_AT_object_pointer) != 0 && name != nullptr &&
         !std::string_view(name).starts_with("operator()");
}

void Declarations::add_members(Dwarf_Die& parent, Dwarf_Die* owner, int depth) {
  Dwarf_Die die;
  if (depth > kMaxDepth || dwarf_child(&parent, &die) != 0) return;
  do {
    const int tag = dwarf_tag(&die);
    if (tag == DW_TAG_lexical_block) add_members(die, owner, depth + 1);
    if (!is_scope(tag)) continue;
    if (owner != nullptr) owners_.emplace(die.addr, *owner);
    add_members(die, &die, depth + 1);
  } while (dwarf_siblingof(&die, &die) == 0);
}

std::optional<Dwarf_Die> Declarations::owner_of(Dwarf_Die entity) {
  entity = first_declaration(entity);
  Dwarf_Die unit;
  if (units_seen_.insert(entity.cu).second && dwarf_diecu(&entity, &unit, nullptr, nullptr) != nullptr)
    add_members(unit, nullptr, 0);
  const auto owner = owners_.find(entity.addr);
  return owner != owners_.end() ? std::optional(owner->second) : std::nullopt;
}

std::string Declarations::name_of(Dwarf_Die entity, int depth) {
  // In C, a linkage name is an alias for the linker's use.
  if (const char* symbol = text_in(entity, DW_AT_linkage_name);
      symbol != nullptr && is_mangled(symbol) && dwarf_tag(&entity) == DW_TAG_subprogram)
    return demangled(symbol);
  const auto owner = depth < kMaxDepth ? owner_of(entity) : std::nullopt;
  return (owner ? name_of(*owner, depth + 1) + "::" : "") + own_name(entity);
}

Dwarf_Die Declarations::placed(Dwarf_Die function) {
  return dwarf_hasattr_integrate(&function, DW_AT_decl_line) != 0 ? function
                                                                  : owner_of(function).value_or(function);
}

}  // namespace skidless::symbols
