#include "frontend/compare/function_pairs.h"

#include "frontend/profile/views/short_names.h"

namespace skidless::compare {
namespace {

using Renamed = std::map<FunctionName, FunctionName>;

// Pairs two functions if no other that is left has their key.
template <typename Key>
void pair_by(Key key, Both<std::set<FunctionName>>& left, Renamed& renamed) {
  std::map<std::string, Both<std::vector<FunctionName>>> groups;
  for (size_t side = 0; side < left.size(); side++) {
    for (const FunctionName& function : left[side]) groups[key(function.name)][side].push_back(function);
  }
  for (const auto& [name, sides] : groups) {
    if (sides[0].size() != 1 || sides[1].size() != 1) continue;
    renamed[sides[0][0]] = sides[1][0];
    for (size_t side = 0; side < left.size(); side++) left[side].erase(sides[side][0]);
  }
}

std::string without_parameters(const std::string& name) {
  const std::string bare = profile::bare_name(name.substr(0, name.find(" [clone")));
  // A C function's clone has no brackets.
  size_t end = bare.rfind('(');
  for (const char* suffix : {".isra.", ".constprop.", ".llvm."}) end = std::min(end, bare.find(suffix));
  return bare.substr(0, end);
}

}  // namespace

FunctionPairs::FunctionPairs(const std::vector<SavedFunction>& before,
                             const std::vector<SavedFunction>& after) {
  Both<std::set<FunctionName>> left;
  for (const SavedFunction& function : before) left[0].insert(function.name);
  for (const SavedFunction& function : after) left[1].insert(function.name);
  for (const SavedFunction& function : before) {
    if (left[1].erase(function.name) != 0) left[0].erase(function.name);
  }
  Renamed renamed;
  // The two builds of a program often have different file names.
  pair_by([](const std::string& name) { return name; }, left, renamed);
  // The change may be in the function's parameters, as when one is no longer a reference.
  pair_by(without_parameters, left, renamed);

  std::map<FunctionName, size_t> known;
  const auto pair_named = [&](const FunctionName& name) {
    const auto [found, is_new] = known.try_emplace(name, names.size());
    if (is_new) names.push_back(name);
    return found->second;
  };
  for (const SavedFunction& function : after) pair_of[1].push_back(pair_named(function.name));
  for (const SavedFunction& function : before) {
    const auto found = renamed.find(function.name);
    pair_of[0].push_back(pair_named(found != renamed.end() ? found->second : function.name));
  }
}

}  // namespace skidless::compare
