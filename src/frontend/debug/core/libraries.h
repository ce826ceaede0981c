// What the program's dynamic linker knows, read from the program's memory.
#pragma once

#include "frontend/debug/core/target.h"

namespace skidless::debug {

struct Library {
  std::string path;
  GuestAddr link_map;
  uint64_t bias = 0;
  GuestAddr dynamic;
  GuestAddr scope;  // its namespace's r_debug
  trace::FileHash file;
};

struct Libraries {
  GuestAddr program_link_map;
  std::vector<Library> others;
};

// An entry of the auxiliary vector, or 0.
uint64_t auxiliary(const replay_rpc::Layout& layout, uint64_t type);

// Where the program's dynamic section points to the linker's r_debug, or 0.
GuestAddr find_linker_pointer(Target& target, const replay_rpc::Layout& layout);
Libraries find_libraries(Target& target, const replay_rpc::Layout& layout);

// The stored file that the program has mapped, by this path or by the name that it was loaded under.
std::optional<trace::FileHash> find_mapped_file(Target& target, const replay_rpc::Layout& layout,
                                                std::string_view path);

// Where the thread's copy of a module's thread-local variables begins. `module_id_field` is the address
// of glibc's description of that field of a link map, or 0. The program's own needs none.
std::optional<GuestAddr> find_thread_block(Target& target, uint32_t tid, GuestAddr link_map,
                                           GuestAddr module_id_field);

}  // namespace skidless::debug
