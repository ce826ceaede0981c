#include <elf.h>

#include <cstring>
#include <optional>

#include "base/sys.h"
#include "base/units.h"
#include "common/perf/records.h"
#include "runtime/tools/serve/side_band.h"

namespace skidless::serve {
namespace {

// The file is the guest's, and can say anything.
constexpr int kMaxNotes = 256;

template <typename T>
std::optional<T> read_at(int fd, uint64_t offset) {
  T value{};
  return sys::call(SYS_pread64, fd, &value, sizeof value, offset) == sizeof value ? std::optional(value)
                                                                                  : std::nullopt;
}

std::vector<uint8_t> id_among_notes(int fd, uint64_t at, uint64_t end) {
  struct GnuNote {
    Elf64_Nhdr header;
    std::array<char, sizeof ELF_NOTE_GNU> name;
  };
  for (int notes = 0; notes < kMaxNotes && at < end; notes++) {
    const auto note = read_at<GnuNote>(fd, at);
    if (!note) break;
    const auto [name_size, size, type] = note->header;
    at += sizeof note->header + align_up(name_size, 4);
    if (type == NT_GNU_BUILD_ID && name_size == note->name.size() && size <= perf::kLongestBuildId &&
        std::memcmp(note->name.data(), ELF_NOTE_GNU, name_size) == 0) {
      std::vector<uint8_t> id(size);
      if (sys::call(SYS_pread64, fd, id.data(), size, at) == size) return id;
    }
    at += align_up(size, 4);
  }
  return {};
}

template <typename Header, typename Segment>
std::vector<uint8_t> id_in_segments(int fd) {
  const Header header = read_at<Header>(fd, 0).value_or(Header{});
  if (header.e_type != ET_EXEC && header.e_type != ET_DYN) return {};
  for (uint64_t i = 0; i < header.e_phnum; i++) {
    const auto segment = read_at<Segment>(fd, header.e_phoff + i * sizeof(Segment));
    if (!segment) break;
    if (segment->p_type != PT_NOTE) continue;
    if (auto id = id_among_notes(fd, segment->p_offset, segment->p_offset + segment->p_filesz); !id.empty())
      return id;
  }
  return {};
}

}  // namespace

std::vector<uint8_t> build_id_of(int fd) {
  const auto ident = read_at<std::array<char, EI_NIDENT>>(fd, 0);
  if (!ident || std::memcmp(ident->data(), ELFMAG, SELFMAG) != 0) return {};
  return (*ident)[EI_CLASS] == ELFCLASS32 ? id_in_segments<Elf32_Ehdr, Elf32_Phdr>(fd)
                                          : id_in_segments<Elf64_Ehdr, Elf64_Phdr>(fd);
}

}  // namespace skidless::serve
