#include "frontend/profile/modules.h"

#include <fcntl.h>

#include "frontend/symbols/binary.h"

namespace skidless::profile {

ModuleId Modules::find_or_add(Module module) {
  const auto [entry, is_new] = ids_.try_emplace({module.kind, module.name, module.image, module.version},
                                                static_cast<ModuleId>(modules_.size()));
  if (!is_new) return entry->second;
  if (module.kind == Module::Kind::File) {
    const std::string& path = module.copy.empty() ? module.name : module.copy;
    module.file = Fd(sys::call(SYS_open, path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY));
    if (samples::FileVersion::of(module.file.get()) == module.version)
      module.binary = symbols::Binary::open(module.file, module.name, debug_directories_);
  }
  modules_.push_back(std::move(module));
  return entry->second;
}

ModuleId Modules::generated_by(samples::ImageId image) {
  return find_or_add({Module::Kind::Generated, std::string(kGeneratedCode), image});
}

void Modules::add_jit_names(samples::ImageId image, std::string_view text) {
  const ModuleId id = generated_by(image);
  modules_[id].jit_names.append(text);
}

ModuleId Modules::of(const samples::Mapped& mapped, samples::ImageId image) {
  const std::string& name = mapped.file.name;
  if (name == samples::kVdso) return label(name);
  if (name == samples::kAnonymous) return generated_by(image);
  return find_or_add({Module::Kind::File, name, 0, mapped.version, mapped.copy});
}

void Modules::drop_changed_files() {
  for (Module& module : modules_) {
    if (module.binary && samples::FileVersion::of(module.file.get()) != module.version) module.binary.reset();
  }
}

void AddressMap::add(GuestRange range, Location start) {
  if (range.empty()) return;
  for (auto old = by_end_.upper_bound(range.start); old != by_end_.end() && old->second.start < range.end;) {
    if (old->second.start < range.start) by_end_.emplace(range.start, old->second);
    old->second.start = range.end;
    old = old->first <= range.end ? by_end_.erase(old) : by_end_.end();
  }
  by_end_.emplace(range.end, Part{range.start, start.module, range.start.raw - start.offset});
}

std::optional<Location> AddressMap::locate(GuestAddr address) const {
  const auto part = by_end_.upper_bound(address);
  if (part == by_end_.end() || address < part->second.start) return std::nullopt;
  return Location{part->second.module, address.raw - part->second.bias};
}

}  // namespace skidless::profile
