// The things that code comes from, and the labels that stand in a stack like them.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "base/fd.h"
#include "common/samples/messages.h"
#include "frontend/profile/call_tree.h"
#include "frontend/symbols/perf_map.h"

namespace skidless::symbols {
class Binary;
}

namespace skidless::profile {

inline constexpr std::string_view kGeneratedCode = "[generated code]";

struct Module {
  enum class Kind : uint8_t {
    File,
    Generated,  // its offsets are addresses
    Label,      // such as "[vdso]": one function, whatever the offset
    Thread,
  };

  Kind kind;
  std::string name;
  samples::ImageId image = 0;  // of generated code
  samples::FileVersion version;
  std::string copy;  // what to read instead of `name`, if anything
  Fd file;
  // Null if the file could not be read as it was when the program ran it.
  std::shared_ptr<symbols::Binary> binary;
  symbols::PerfMap jit_names;
};

class Modules {
 public:
  explicit Modules(std::vector<std::string> debug_directories)
      : debug_directories_(std::move(debug_directories)) {}

  // A file is opened at once, and so keeps its names if it is then removed or replaced.
  ModuleId of(const samples::Mapped& mapped, samples::ImageId image);
  void add_jit_names(samples::ImageId image, std::string_view text);
  ModuleId label(std::string_view name) { return find_or_add({Module::Kind::Label, std::string(name)}); }
  ModuleId thread(std::string_view name) { return find_or_add({Module::Kind::Thread, std::string(name)}); }
  // Forgets the contents of files that have been written to since.
  void drop_changed_files();

  const Module& operator[](ModuleId id) const { return modules_[id]; }
  const std::vector<Module>& all() const { return modules_; }

 private:
  ModuleId find_or_add(Module module);
  ModuleId generated_by(samples::ImageId image);

  std::vector<std::string> debug_directories_;
  std::vector<Module> modules_;
  std::map<std::tuple<Module::Kind, std::string, samples::ImageId, samples::FileVersion>, ModuleId> ids_;
};

// What lies where in one process.
class AddressMap {
 public:
  void add(GuestRange range, Location start);
  std::optional<Location> locate(GuestAddr address) const;

 private:
  struct Part {
    GuestAddr start;
    ModuleId module;
    uint64_t bias;  // an address, less its offset
  };

  std::map<GuestAddr, Part> by_end_;
};

}  // namespace skidless::profile
