#include "frontend/symbols/zstd_sections.h"

#include <zstd.h>

#include <new>

namespace skidless::symbols {

SectionContents expand_zstd_sections(Elf* elf) {
  constexpr uint32_t kZstd = 2;  // ELFCOMPRESS_ZSTD
  SectionContents contents;
  for (Elf_Scn* section = elf_nextscn(elf, nullptr); section != nullptr;
       section = elf_nextscn(elf, section)) {
    GElf_Shdr header;
    GElf_Chdr compression;
    if (gelf_getchdr(section, &compression) == nullptr || compression.ch_type != kZstd ||
        gelf_getshdr(section, &header) == nullptr)
      continue;
    Elf_Data* data = elf_getdata(section, nullptr);
    const size_t skipped = gelf_fsize(elf, ELF_T_CHDR, 1, EV_CURRENT);
    // A broken file can claim any size.
    std::unique_ptr<char[]> plain(new (std::nothrow) char[compression.ch_size]);
    if (!plain || ZSTD_decompress(plain.get(), compression.ch_size, static_cast<char*>(data->d_buf) + skipped,
                                  data->d_size - skipped) != compression.ch_size)
      continue;
    data->d_buf = contents.emplace_back(std::move(plain)).get();
    data->d_size = header.sh_size = compression.ch_size;
    data->d_type = ELF_T_BYTE;
    header.sh_flags &= ~uint64_t{SHF_COMPRESSED};
    gelf_update_shdr(section, &header);
  }
  return contents;
}

}  // namespace skidless::symbols
