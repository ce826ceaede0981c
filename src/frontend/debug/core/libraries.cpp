#include "frontend/debug/core/libraries.h"

#include <elf.h>

#include <algorithm>
#include <bit>
#include <climits>

namespace skidless::debug {
namespace {

// The program's memory can hold anything, such as a list that runs in a circle.
constexpr size_t kMaxLinks = 10'000;
constexpr size_t kMaxNamespaces = 16;
constexpr uint64_t kMaxTableBytes = 64 * kKiB;

struct LinkerState {
  int32_t version;
  GuestAddr first;
};
// From version 2 on, the next namespace's is named this far in.
constexpr uint64_t kNextStateOffset = 40;

struct LinkMap {
  uint64_t bias;
  GuestAddr name;
  GuestAddr dynamic;
  GuestAddr next;
  GuestAddr previous;
};

const replay_rpc::Area* area_at(const replay_rpc::Layout& layout, GuestAddr address) {
  const auto found = std::ranges::find_if(
      layout.areas, [&](const replay_rpc::Area& area) { return area.range.contains(address); });
  return found != layout.areas.end() ? &*found : nullptr;
}

template <typename T>
std::vector<T> read_table(Target& target, GuestAddr address, uint64_t size) {
  const std::string bytes = target.read(address, std::min(size, kMaxTableBytes));
  std::vector<T> table(bytes.size() / sizeof(T));
  bytes.copy(reinterpret_cast<char*>(table.data()), table.size() * sizeof(T));
  return table;
}

// One of the program's, with the address at which it lies.
std::optional<Elf64_Phdr> find_segment(Target& target, const replay_rpc::Layout& layout, uint32_t type) {
  const GuestAddr address{auxiliary(layout, AT_PHDR)};
  const auto segments =
      read_table<Elf64_Phdr>(target, address, auxiliary(layout, AT_PHNUM) * sizeof(Elf64_Phdr));
  const auto table = std::ranges::find(segments, uint32_t{PT_PHDR}, &Elf64_Phdr::p_type);
  const auto first = std::ranges::find(segments, uint32_t{PT_LOAD}, &Elf64_Phdr::p_type);
  const auto found = std::ranges::find(segments, type, &Elf64_Phdr::p_type);
  if (found == segments.end() || first == segments.end()) return std::nullopt;
  Elf64_Phdr segment = *found;
  segment.p_vaddr +=
      table != segments.end() ? address.raw - table->p_vaddr : address.page_down().raw - first->p_vaddr;
  return segment;
}

std::string read_path(Target& target, GuestAddr address) {
  const std::string bytes = target.read(address, PATH_MAX);
  return bytes.substr(0, bytes.find('\0'));
}

std::string interpreter_name(Target& target, const replay_rpc::Layout& layout) {
  const auto segment = find_segment(target, layout, PT_INTERP);
  return segment ? read_path(target, {segment->p_vaddr}) : "";
}

std::optional<trace::FileHash> file_at(const replay_rpc::Layout& layout, GuestAddr address) {
  const replay_rpc::Area* area = area_at(layout, address);
  return area != nullptr && area->is_stored ? std::optional(area->file) : std::nullopt;
}

}  // namespace

uint64_t auxiliary(const replay_rpc::Layout& layout, uint64_t type) {
  for (size_t i = 0; i + 1 < layout.auxv.size(); i += 2) {
    if (layout.auxv[i] == type) return layout.auxv[i + 1];
  }
  return 0;
}

GuestAddr find_linker_pointer(Target& target, const replay_rpc::Layout& layout) {
  const auto segment = find_segment(target, layout, PT_DYNAMIC);
  if (!segment) return {};
  const GuestAddr table{segment->p_vaddr};
  const auto entries = read_table<Elf64_Dyn>(target, table, segment->p_memsz);
  const auto found = std::ranges::find(entries, DT_DEBUG, &Elf64_Dyn::d_tag);
  if (found == entries.end()) return {};
  return table + (found - entries.begin()) * sizeof(Elf64_Dyn) + offsetof(Elf64_Dyn, d_un);
}

// A library goes by the path that the trace has for it, since its link map may name a link to that.
// The interpreter keeps the name that the debugger finds in the program.
Libraries find_libraries(Target& target, const replay_rpc::Layout& layout) {
  Libraries libraries;
  GuestAddr scope = target.read<GuestAddr>(find_linker_pointer(target, layout)).value_or(GuestAddr{});
  for (size_t scopes = 0; scopes < kMaxNamespaces; scopes++) {
    const auto state = target.read<LinkerState>(scope);
    if (!state) break;
    GuestAddr address = state->first;
    for (size_t links = 0; links < kMaxLinks; links++) {
      const auto link = target.read<LinkMap>(address);
      if (!link) break;
      const replay_rpc::Area* area = area_at(layout, link->dynamic);
      if (scopes == 0 && links == 0) {
        libraries.program_link_map = address;
      } else if (area != nullptr && area->is_stored) {
        const bool is_interpreter = link->bias != 0 && link->bias == auxiliary(layout, AT_BASE);
        libraries.others.push_back({is_interpreter ? interpreter_name(target, layout) : area->path, address,
                                    link->bias, link->dynamic, scope, area->file});
      }
      address = link->next;
    }
    scope = state->version >= 2 ? target.read<GuestAddr>(scope + kNextStateOffset).value_or(GuestAddr{})
                                : GuestAddr{};
  }
  return libraries;
}

std::optional<trace::FileHash> find_mapped_file(Target& target, const replay_rpc::Layout& layout,
                                                std::string_view path) {
  for (const replay_rpc::Area& area : layout.areas) {
    if (area.is_stored && area.path == path) return area.file;
  }
  if (path == interpreter_name(target, layout)) return file_at(layout, {auxiliary(layout, AT_BASE)});
  // A gdb that was built without XML reads the link maps by itself.
  for (const Library& library : find_libraries(target, layout).others) {
    const auto link = target.read<LinkMap>(library.link_map);
    if (link && path == read_path(target, link->name)) return file_at(layout, library.dynamic);
  }
  return std::nullopt;
}

std::optional<GuestAddr> find_thread_block(Target& target, uint32_t tid, GuestAddr link_map,
                                           GuestAddr module_id_field) {
  const auto registers = target.registers(tid);
  const auto layout = target.layout();
  if (!registers || !layout || registers->fs_base == 0) return std::nullopt;
  const GuestAddr pointer{registers->fs_base};

  // The psABI puts the program's own block right below the thread pointer.
  if (link_map.raw == 0 || link_map == find_libraries(target, *layout).program_link_map) {
    const auto segment = find_segment(target, *layout, PT_TLS);
    if (!segment) return std::nullopt;
    const uint64_t alignment = std::has_single_bit(segment->p_align) ? segment->p_align : 1;
    return pointer - (align_up(segment->p_vaddr + segment->p_memsz, alignment) - segment->p_vaddr);
  }

  struct Field {
    uint32_t bits;
    uint32_t count;
    uint32_t offset;
  };
  constexpr uint64_t kEntrySize = 16;
  const auto field = target.read<Field>(module_id_field);
  const auto vector = target.read<GuestAddr>(pointer + sizeof(uint64_t));
  if (!field || !vector) return std::nullopt;
  const uint64_t id = target.read<uint64_t>(link_map + field->offset).value_or(0);
  if (id == 0 || id > target.read<uint64_t>(*vector - kEntrySize).value_or(0)) return std::nullopt;
  const auto block = target.read<GuestAddr>(*vector + id * kEntrySize);
  // The thread has not used the module yet.
  if (!block || block->raw == 0 || block->raw == UINT64_MAX) return std::nullopt;
  return block;
}

}  // namespace skidless::debug
