#include "runtime/tools/inspect/mapped_files.h"

namespace skidless::inspect {

void MappedFiles::before_effect(const trace::Record& effect) {
  if (const auto* map = std::get_if<trace::Map>(&effect)) {
    files_.erase(map->range);
    if (map->path.empty()) return;
    const auto stored = map->backing == trace::Backing::File ? std::optional(map->file) : std::nullopt;
    files_.set(map->range, {std::string(map->path), stored, map->offset - map->range.start.raw});
  } else if (const auto* unmap = std::get_if<trace::Unmap>(&effect)) {
    files_.erase(unmap->range);
  } else if (const auto* move = std::get_if<trace::Move>(&effect)) {
    files_.erase(move->to);
  } else if (const auto* image = std::get_if<trace::Image>(&effect)) {
    program_ = image->path;
    files_.set(image->stack, {"[stack]"});
    files_.set(image->vdso, {"[vdso]"});
  }
}

replay_rpc::Layout MappedFiles::layout(guest::Machine& machine) const {
  replay_rpc::Layout layout{program_, machine.image.auxv, {}, machine.host_cpu.xsave_mask};
  for (const auto& [range, area] : machine.space.areas().within(guest::layout::kEverywhere)) {
    GuestAddr done = range.start;
    for (const auto& [part, file] : files_.within(range)) {
      if (done < part.start) layout.areas.push_back({{done, part.start}, area.protection});
      const uint64_t offset = file.path.starts_with('[') ? 0 : part.start.raw + file.bias;
      layout.areas.push_back({part, area.protection, offset, file.stored.has_value(),
                              file.stored.value_or(trace::FileHash{}), file.path});
      done = part.end;
    }
    if (done < range.end) layout.areas.push_back({{done, range.end}, area.protection});
  }
  return layout;
}

}  // namespace skidless::inspect
