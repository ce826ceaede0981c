// elfutils 0.188 leaves out the sections that zstd has compressed.
#pragma once

#include <gelf.h>

#include <memory>
#include <vector>

namespace skidless::symbols {

using SectionContents = std::vector<std::unique_ptr<char[]>>;

// Makes them plain sections, in memory. The result holds their contents, and is empty if there were none.
SectionContents expand_zstd_sections(Elf* elf);

}  // namespace skidless::symbols
