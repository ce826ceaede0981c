#pragma once

#include <cstdint>
#include <vector>

namespace skidless::serve {

// Of an ELF file. Empty if it has none, or one that is too long for an MMAP2 record.
std::vector<uint8_t> build_id_of(int fd);

}  // namespace skidless::serve
