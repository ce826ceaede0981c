#include "frontend/cli/options/scope_options.h"

#include <fmt/format.h>

#include <algorithm>

#include "common/run_shm/region_table.h"

namespace skidless::cli {

Result<> read_yes_or_no(std::string_view option, const std::optional<std::string>& text, bool& value) {
  if (!text) return {};
  value = text == "yes";
  if (value || text == "no") return {};
  return Error{.what = fmt::format("cannot use {}={}", option, *text),
               .cause = "it is a switch",
               .remedy = "give it yes or no"};
}

void ScopeOptions::add_to(Syntax& syntax) {
  syntax.options.insert(
      syntax.options.end(),
      {{"--only-function", "NAME", "Count only inside this function and its callees; * and ? are wildcards",
        &functions_},
       {"--only-region", "NAME", "Count only inside this region of skidless.h", &regions_},
       {"--client-requests", "", "Obey the program's CALLGRIND_* and CACHEGRIND_* requests",
        &client_requests_},
       {"--instr-atstart", "yes|no", "With no, count only from a request to start instrumentation",
        &instr_atstart_},
       {"--collect-atstart", "yes|no", "With no, count only from a thread's CALLGRIND_TOGGLE_COLLECT",
        &collect_atstart_}});
}

Result<> ScopeOptions::apply_to(profile::ProfileRequest& request) const {
  samples::Scope& scope = request.settings.scope;
  request.function_patterns = functions_;
  scope.has_functions = !functions_.empty();
  scope.heeds_client_requests = client_requests_ || instr_atstart_ || collect_atstart_;
  scope.starts_collecting = functions_.empty() && regions_.empty();
  if (!scope.starts_collecting && collect_atstart_ == "yes") {
    return Error{.what = "cannot use --collect-atstart=yes with --only-function or --only-region",
                 .cause = "those count nothing at the start",
                 .remedy = "leave it out"};
  }
  if (auto read = read_yes_or_no("--instr-atstart", instr_atstart_, scope.starts_instrumented); !read)
    return read;
  if (auto read = read_yes_or_no("--collect-atstart", collect_atstart_, scope.starts_collecting); !read)
    return read;

  std::string names;
  for (const std::string& name : regions_) {
    names += name + '\0';
    if (!name.empty() && name.size() <= run_shm::RegionTable::kLongestName &&
        names.size() < scope.regions.size())
      continue;
    return Error{.what = fmt::format("cannot count only the region '{}'", name),
                 .cause = fmt::format("a name has 1 to {} bytes, and all of them less than {}",
                                      run_shm::RegionTable::kLongestName, scope.regions.size()),
                 .remedy = "give it as SKIDLESS_BEGIN has it"};
  }
  std::ranges::copy(names, scope.regions.begin());
  return {};
}

std::string ScopeOptions::description() const {
  std::vector<std::string> words;
  words.reserve(functions_.size() + regions_.size());
  for (const std::string& name : functions_) words.push_back(fmt::format("--only-function '{}'", name));
  for (const std::string& name : regions_) words.push_back(fmt::format("--only-region '{}'", name));
  if (client_requests_) words.emplace_back("--client-requests");
  if (instr_atstart_) words.push_back("--instr-atstart=" + *instr_atstart_);
  if (collect_atstart_) words.push_back("--collect-atstart=" + *collect_atstart_);
  return fmt::format("{}", fmt::join(words, " "));
}

}  // namespace skidless::cli
