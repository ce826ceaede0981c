#include "frontend/profile/naming.h"

#include <fmt/core.h>

#include <set>
#include <unordered_map>

#include "base/text.h"
#include "frontend/symbols/binary.h"
#include "frontend/symbols/perf_map.h"

namespace skidless::profile {
namespace {

class Namer {
 public:
  Namer(const Modules& modules, Detail detail)
      : modules_(modules), detail_(detail), known_(modules.all().size()) {}

  void add(Location location) {
    const Module& module = modules_[location.module];
    switch (module.kind) {
      case Module::Kind::File: add_from_file(location); break;
      case Module::Kind::Generated: add_generated(module, location.offset); break;
      case Module::Kind::Label: names_.frames.push_back({function({.name = module.name})}); break;
      case Module::Kind::Thread:
        names_.frames.push_back({function({Function::Kind::Thread, module.name})});
        break;
    }
  }
  void end_node() { names_.frames_end.push_back(static_cast<uint32_t>(names_.frames.size())); }
  Names finish() {
    names_.unread.assign(unread_.begin(), unread_.end());
    return std::move(names_);
  }

 private:
  struct Known {
    std::unordered_map<uint64_t, FunctionId> by_start;
    std::unordered_map<const symbols::SourceFunction*, FunctionId> inlined;
  };

  FileId file(std::string_view path) {
    if (path.empty()) return kNoFile;
    if (const auto known = files_.find(path); known != files_.end()) return known->second;
    names_.files.emplace_back(path);
    return files_[path] = static_cast<FileId>(names_.files.size() - 1);
  }

  // An inlined function is described once in each unit that uses it, and a program may be built twice.
  // The closures of one Rust function differ in nothing but their lines.
  FunctionId function(Function wanted) {
    const auto [entry, is_new] =
        functions_.try_emplace({wanted.kind, wanted.name, wanted.object, wanted.file, wanted.line},
                               static_cast<FunctionId>(names_.functions.size()));
    if (is_new) names_.functions.push_back(std::move(wanted));
    return entry->second;
  }

  void add_generated(const Module& module, uint64_t address) {
    const std::string* name = module.jit_names.name_at(address);
    if (name == nullptr) return names_.frames.push_back({function({.name = module.name})});
    const auto parts = symbols::JitName::of(*name);
    const FileId source = file(parts.file);
    names_.frames.push_back(
        {function({.name = *name, .file = source, .line = parts.line}), source, parts.line});
  }

  // `binary` is null if `start` is only an offset.
  FunctionId function_at(ModuleId id, symbols::Binary* binary, uint64_t start) {
    const auto [entry, is_new] = known_[id].by_start.try_emplace(start);
    if (!is_new) return entry->second;
    const std::string& path = modules_[id].name;
    Function found{.name = binary != nullptr ? binary->functions().name_of(start) : "", .object = path};
    if (found.name.empty()) found.name = fmt::format("{}+{:#x}", base_name(path), start);
    if (binary != nullptr && detail_ != Detail::Functions) {
      const symbols::SourceFunction source = binary->sources().declaration_at(start);
      found.file = file(source.declared.file);
      found.line = source.declared.line;
      found.is_implicit = source.is_implicit;
    }
    return entry->second = function(std::move(found));
  }

  // Go does not say where an inlined function is declared.
  FunctionId inlined_function(ModuleId id, const symbols::SourceFunction& source,
                              std::string_view code_file) {
    const auto [entry, is_new] = known_[id].inlined.try_emplace(&source);
    if (is_new) {
      entry->second = function({Function::Kind::Inlined, source.name, modules_[id].name,
                                file(source.declared.file.empty() ? code_file : source.declared.file),
                                source.declared.line, source.is_implicit});
    }
    return entry->second;
  }

  void add_from_file(Location location) {
    const Module& module = modules_[location.module];
    symbols::Binary* binary = module.binary.get();
    const auto address = binary != nullptr ? binary->address_of(location.offset) : std::nullopt;
    if (!address) {
      if (binary == nullptr) unread_.insert(module.name);
      return names_.frames.push_back({function_at(location.module, nullptr, location.offset)});
    }
    const FunctionId holder = function_at(location.module, binary, binary->functions().start_of(*address));
    if (detail_ != Detail::Lines) return names_.frames.push_back({holder});
    binary->sources().frames_at(*address, source_frames_);
    for (const auto& [inlined, at] : source_frames_) {
      names_.frames.push_back(
          {inlined != nullptr ? inlined_function(location.module, *inlined, at.file) : holder, file(at.file),
           at.line});
    }
  }

  const Modules& modules_;
  Detail detail_;
  Names names_;
  std::vector<Known> known_;
  std::unordered_map<std::string_view, FileId> files_;
  std::map<std::tuple<Function::Kind, std::string, std::string, FileId, uint32_t>, FunctionId> functions_;
  std::set<std::string> unread_;
  std::vector<symbols::SourceFrame> source_frames_;
};

}  // namespace

Names name_addresses(const CallTree& tree, const Modules& modules, Detail detail) {
  Namer namer(modules, detail);
  namer.end_node();
  for (const CallTree::Node& node : std::span(tree.nodes()).subspan(kRoot + 1)) {
    namer.add({node.module, node.offset});
    namer.end_node();
  }
  return namer.finish();
}

}  // namespace skidless::profile
