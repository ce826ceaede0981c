#include <fmt/core.h>

#include <map>

#include "frontend/profile/formats.h"
#include "frontend/profile/function_tree.h"

namespace skidless::profile {
namespace {

// The format has no quoting, so the separator is written as control characters are.
std::string frame_text(const Function& function) {
  std::string text;
  for (const char letter : printable(function.name)) text += letter == ';' ? "\\x3b" : std::string(1, letter);
  return text.empty() ? "[unnamed]" : text;
}

}  // namespace

std::string folded_stacks(const Profile& profile) {
  if (profile.by_stack) return folded_stacks(*profile.by_stack);
  // Two functions can have one name.
  std::map<std::string, uint64_t> counts;
  std::string stack;
  std::vector<size_t> sizes;
  FunctionTree(profile, 0)
      .walk(
          [&](const FunctionTree::Node& node) {
            sizes.push_back(stack.size());
            stack += (stack.empty() ? "" : ";") + frame_text(profile.names.functions[node.function]);
            if (node.self != 0) counts[stack] += node.self;
          },
          [&](const FunctionTree::Node& /*node*/) {
            stack.resize(sizes.back());
            sizes.pop_back();
          });
  std::string text;
  for (const auto& [frames, count] : counts) text += fmt::format("{} {}\n", frames, count);
  return text;
}

}  // namespace skidless::profile
