#include <algorithm>

#include "frontend/profile/formats.h"

namespace skidless::profile {
namespace {

struct Language {
  std::string_view function;  // the start of a name that only its runtime has
  std::string_view object;    // or a part of that one's path
  std::string_view hint;
};

constexpr std::array<Language, 3> kLanguages{{
    {"Builtins_", "/libnode.so",
     "for those of JavaScript, run node --perf-basic-prof --interpreted-frames-native-stack"},
    {"JVM_", "/libjvm.so",
     "for those of Java, run java -XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit "
     "-XX:CompileThresholdScaling=0.05"},
    {"_PyEval_EvalFrame", "/libpython", "for those of Python, run python3 -X perf, which needs Python 3.12"},
}};

bool hides_a_function(const Function& function) {
  return function.name == kGeneratedCode || is_interpreter_loop(function);
}

}  // namespace

bool is_interpreter_loop(const Function& function) {
  return function.name.starts_with("_PyEval_EvalFrame") || function.name.starts_with("Builtins_Interpreter");
}

std::optional<std::string> hint_for_names(const Profile& profile) {
  if (profile.by_stack) return hint_for_names(*profile.by_stack);
  const std::vector<Function>& functions = profile.names.functions;
  const auto is_named_by_jit = [](const Function& function) {
    return function.kind == Function::Kind::Code && function.object.empty() &&
           !function.name.starts_with('[');
  };
  if (std::ranges::any_of(functions, is_named_by_jit)) return std::nullopt;

  const std::vector<CallTree::Node>& nodes = profile.tree.nodes();
  std::vector<bool> is_hidden(nodes.size());
  uint64_t hidden = 0;
  uint64_t all = 0;
  for (NodeId id = kRoot + 1; id < nodes.size(); id++) {
    is_hidden[id] = is_hidden[nodes[id].parent] || hides_a_function(functions[profile.function_at(id)]);
    all += profile.tree.count(id, 0);
    if (is_hidden[id]) hidden += profile.tree.count(id, 0);
  }
  if (hidden <= all / 10) return std::nullopt;
  for (const Language& language : kLanguages) {
    const auto is_its = [&](const Function& function) {
      return function.name.starts_with(language.function) ||
             function.object.find(language.object) != std::string::npos;
    };
    if (std::ranges::any_of(functions, is_its)) return "no names: " + std::string(language.hint);
  }
  return "no names: for those of generated code, have the JIT write /tmp/perf-PID.map";
}

}  // namespace skidless::profile
