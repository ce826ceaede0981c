// The names of functions in DWARF. GCC gives no symbol name to what is local to a unit, as most lambdas are,
// and all templates that are made for them. So such a name is put together from what is around it.
#pragma once

#include <elfutils/libdw.h>

#include <optional>
#include <string>
#include <unordered_map>
#include <unordered_set>

namespace skidless::symbols {

// Only a broken file nests deeper.
inline constexpr int kMaxDepth = 500;

// Whether it is a member that the compiler has written, such as a copy constructor.
bool is_implicit(Dwarf_Die& function);

class Declarations {
 public:
  std::string name_of(Dwarf_Die entity, int depth = 0);
  // The entry that has the function's line. That of a lambda is its class.
  Dwarf_Die placed(Dwarf_Die function);

 private:
  std::optional<Dwarf_Die> owner_of(Dwarf_Die entity);
  void add_members(Dwarf_Die& parent, Dwarf_Die* owner, int depth);

  std::unordered_set<const Dwarf_CU*> units_seen_;
  std::unordered_map<const void*, Dwarf_Die> owners_;
};

}  // namespace skidless::symbols
