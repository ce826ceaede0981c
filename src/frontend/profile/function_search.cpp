#include "frontend/profile/function_search.h"

#include <fmt/core.h>
#include <fnmatch.h>

#include <algorithm>

#include "frontend/symbols/binary.h"
#include "frontend/symbols/demangle.h"

namespace skidless::profile {
namespace {

// As "f.constprop.0" and "f(int) [clone .isra.0]" are clones of f.
std::string_view without_clone_suffix(std::string_view name) {
  for (const char* suffix : {" [clone ", ".constprop.", ".isra.", ".part.", ".lto_priv.", ".llvm."})
    name = name.substr(0, name.find(suffix));
  return name;
}

// The last `wanted` that is in no brackets, or else npos.
size_t last_outside_brackets(std::string_view name, char wanted) {
  int depth = 0;
  for (size_t at = name.size(); at-- > 0;) {
    if (name[at] == ')' || name[at] == '>') depth++;
    if (name[at] == '(' || name[at] == '<') depth--;
    if (depth == 0 && name[at] == wanted) return at;
  }
  return std::string_view::npos;
}

// "int n::f<int>(int) const" is also "int n::f<int>", "n::f<int>" and "n::f".
std::vector<std::string> spellings_of(std::string_view name) {
  std::vector<std::string> spellings{std::string(name)};
  spellings.emplace_back(name = without_clone_suffix(name));
  if (const size_t end = name.rfind(')');
      end != std::string_view::npos && name.find("::", end) == std::string_view::npos)
    spellings.emplace_back(name = name.substr(0, last_outside_brackets(name.substr(0, end + 1), '(')));
  if (!name.ends_with('>') || name.find("operator") != std::string_view::npos) return spellings;
  spellings.emplace_back(name = name.substr(last_outside_brackets(name, ' ') + 1));
  spellings.emplace_back(name.substr(0, last_outside_brackets(name, '<')));
  return spellings;
}

}  // namespace

FunctionSearch::FunctionSearch(const std::vector<std::string>& patterns, bool is_lenient)
    : is_lenient_(is_lenient) {
  for (const std::string& text : patterns) {
    std::string& escaped = patterns_.emplace_back(Pattern{text}).for_fnmatch;
    for (const char letter : text)
      escaped += letter == '[' || letter == '\\' ? std::string{'\\', letter} : std::string{letter};
  }
}

bool FunctionSearch::matches(const std::string& name) {
  bool is_match = false;
  for (const std::string& spelling : is_lenient_ ? spellings_of(name) : std::vector{name}) {
    for (Pattern& pattern : patterns_) {
      if (fnmatch(pattern.for_fnmatch.c_str(), spelling.c_str(), 0) == 0)
        is_match = pattern.has_matched = true;
    }
  }
  return is_match;
}

const std::set<uint64_t>& FunctionSearch::entries_in(const Modules& modules, ModuleId module) {
  const auto [known, is_new] = entries_.try_emplace(module);
  std::set<uint64_t>& offsets = known->second;
  if (!is_new || !modules[module].binary) return offsets;
  bool is_go = false;
  for (const auto& [offset, symbol] : modules[module].binary->entries()) {
    is_go |= symbol.starts_with("runtime.morestack");
    // A cold part is entered by a jump from its function's middle.
    if (!symbol.ends_with(".cold") && symbol.find(".cold.") == std::string_view::npos &&
        matches(symbols::demangled(symbol)))
      offsets.insert(offset);
  }
  if (is_go && !offsets.empty()) {
    go_programs_.push_back(modules[module].name);
    offsets.clear();
  }
  return offsets;
}

std::vector<run_shm::Note> FunctionSearch::notes() const {
  std::vector<run_shm::Note> notes;
  for (const Pattern& pattern : patterns_) {
    if (pattern.has_matched) continue;
    notes.push_back({run_shm::NoteKind::Uncounted, fmt::format("function '{}'", pattern.text),
                     "no symbol has that name; it may be inlined, or stripped"});
  }
  for (const std::string& path : go_programs_) {
    notes.push_back({run_shm::NoteKind::Uncounted, fmt::format("the functions of {}", path),
                     "Go moves its stacks, so the end of a call cannot be found"});
  }
  return notes;
}

}  // namespace skidless::profile
