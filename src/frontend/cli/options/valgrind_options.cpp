#include "frontend/cli/options/valgrind_options.h"

#include <fmt/core.h>

#include "base/number.h"
#include "base/text.h"
#include "frontend/cli/options/profile_options.h"
#include "frontend/cli/options/scope_options.h"

namespace skidless::cli {
namespace {

struct ValgrindFlag {
  const char* name;
  const char* placeholder;
  const char* help;
  std::string_view tool;  // the only one that has it
};

constexpr const char* kNoEffect = "Accepted, and has no effect";
constexpr const char* kOnlyOff = "Accepted only as off";

constexpr ValgrindFlag kValgrindFlags[] = {
    {"--tool", "callgrind|cachegrind", "The tool to stand in for"},
    {"--callgrind-out-file", "FILE", "Where profiles go (default: callgrind.out.%p)", "callgrind"},
    {"--cachegrind-out-file", "FILE", "Where profiles go (default: cachegrind.out.%p)", "cachegrind"},
    {"--log-file", "FILE", "Write the log to FILE instead of stderr"},
    {"--log-fd", "N", "Write the log to this descriptor"},
    {"--trace-children", "yes|no", "Profile the programs behind an exec too (default: no)"},
    {"--cache-sim", "yes|no", "Model the caches (default: no)"},
    {"--branch-sim", "yes|no", "Model the branch predictor (default: no)"},
    {"--I1", "SIZE,WAYS,64", "The instruction cache (default: 32768,8,64)"},
    {"--D1", "SIZE,WAYS,64", "The data cache (default: 32768,8,64)"},
    {"--LL", "SIZE,WAYS,64", "The last level (default: 33554432,16,64)"},
    {"--instr-atstart", "yes|no", "With no, count only from a request to start instrumentation"},
    {"--collect-atstart", "yes|no", "With no, count only from a toggle", "callgrind"},
    {"--separate-threads", "yes|no", "Write a profile for each thread (default: no)", "callgrind"},
    {"--dump-line", "yes|no", "Give costs by line (default: yes)", "callgrind"},
    {"--dump-instr", "yes|no", "Give costs by instruction (default: no)", "callgrind"},
    {"--compress-strings", "yes|no", "Give each name in full only once (default: yes)", "callgrind"},
    {"--compress-pos", "yes|no", kNoEffect, "callgrind"},
    {"--error-exitcode", "N", kNoEffect},
    {"--fair-sched", "yes|no|try", kNoEffect},
    {"--smc-check", "MODE", kNoEffect},
    {"--read-inline-info", "yes|no", kNoEffect},
    {"--vgdb", "no", kOnlyOff},
    {"--combine-dumps", "no", kOnlyOff, "callgrind"},
    {"--collect-jumps", "no", kOnlyOff, "callgrind"},
    {"--collect-bus", "no", kOnlyOff, "callgrind"},
    {"--collect-systime", "no", kOnlyOff, "callgrind"},
    {"--simulate-wb", "no", kOnlyOff, "callgrind"},
    {"--simulate-hwpref", "no", kOnlyOff, "callgrind"},
    {"--cacheuse", "no", kOnlyOff, "callgrind"}};

Error not_offered(std::string_view flag, std::string_view value, std::string cause) {
  return {fmt::format("cannot use {}={}", flag, value), std::move(cause),
          "leave it out, or run Valgrind itself"};
}

}  // namespace

std::vector<Option> ValgrindOptions::options() {
  std::vector<Option> options{
      {"-q,--quiet", "", "Log only what went wrong", &quiet_},
      {"-v,--verbose", "", kNoEffect, &verbose_},
      {"--toggle-collect", "NAME", "Turn collection over inside this function; * and ? are wildcards",
       &toggles_}};
  for (const ValgrindFlag& flag : kValgrindFlags)
    options.push_back({flag.name, flag.placeholder, flag.help, &values_[flag.name]});
  return options;
}

Result<> ValgrindOptions::read_tool(valgrind::Settings& settings) {
  const std::string tool = values_["--tool"].value_or("memcheck");
  if (tool != "callgrind" && tool != "cachegrind") {
    return Error{.what = fmt::format("cannot run the tool {}", tool),
                 .cause = "skidless stands in only for Callgrind and Cachegrind",
                 .remedy = "give --tool=callgrind or --tool=cachegrind, or run Valgrind itself"};
  }
  const std::string foreign = fmt::format("{} has no such option", tool);
  for (const ValgrindFlag& flag : kValgrindFlags) {
    const std::optional<std::string>& value = values_[flag.name];
    if (!value) continue;
    if (!flag.tool.empty() && flag.tool != tool) return not_offered(flag.name, *value, foreign);
    if (flag.help == kOnlyOff && value != "no")
      return not_offered(flag.name, *value, "skidless does not offer that");
  }
  settings.is_callgrind = tool == "callgrind";
  if (!settings.is_callgrind && !toggles_.empty())
    return not_offered("--toggle-collect", toggles_[0], foreign);
  settings.out_file = values_[fmt::format("--{}-out-file", tool)].value_or(tool + ".out.%p");
  return {};
}

Result<> ValgrindOptions::read_switches(Read& read) {
  valgrind::Settings& settings = read.settings;
  samples::Scope& scope = read.request.settings.scope;
  scope = {.has_functions = !toggles_.empty(),
           .functions_toggle = true,
           .heeds_client_requests = true,
           .claims_to_be_valgrind = true,
           .starts_collecting = toggles_.empty()};
  const std::pair<const char*, bool*> switches[] = {{"--trace-children", &settings.traces_children},
                                                    {"--cache-sim", &settings.simulates_caches},
                                                    {"--branch-sim", &settings.simulates_branches},
                                                    {"--instr-atstart", &scope.starts_instrumented},
                                                    {"--collect-atstart", &scope.starts_collecting},
                                                    {"--separate-threads", &settings.separates_threads},
                                                    {"--dump-line", &settings.dumps_lines},
                                                    {"--dump-instr", &settings.dumps_instructions},
                                                    {"--compress-strings", &settings.compresses_strings}};
  for (const auto& [flag, target] : switches) {
    if (auto known = read_yes_or_no(flag, values_[flag], *target); !known) return known;
  }
  return {};
}

// Nothing reads the misses of our third level.
Result<counts::Geometry> ValgrindOptions::read_caches() {
  std::vector<std::string> parts{"l2=32M:16,llc=128:1"};
  for (const auto& [flag, part] : {std::pair("--I1", "l1i"), {"--D1", "l1d"}, {"--LL", "l2"}}) {
    const std::optional<std::string>& value = values_[flag];
    if (!value) continue;
    std::string_view rest = *value;
    const std::string_view size = take_until(rest, ',');
    const std::string_view ways = take_until(rest, ',');
    if (rest != "64") return not_offered(flag, *value, "a cache is SIZE,WAYS,64, since a line has 64 bytes");
    parts.push_back(fmt::format("{}={}:{}", part, size, ways));
    if (const auto geometry = counts::parse_geometry(parts); !geometry)
      return not_offered(flag, *value, geometry.error().cause);
  }
  return counts::parse_geometry(parts);
}

Result<ValgrindOptions::Read> ValgrindOptions::read() {
  Read read{.settings = {.is_quiet = quiet_, .log_file = values_["--log-file"]}};
  valgrind::Settings& settings = read.settings;
  if (const auto known = read_tool(settings); !known) return known.error();
  if (const auto known = read_switches(read); !known) return known.error();
  const auto geometry = read_caches();
  if (!geometry) return geometry.error();
  settings.geometry = *geometry;
  const std::string log_fd = values_["--log-fd"].value_or("2");
  read.log_fd = parse_number<int>(log_fd).value_or(-1);
  if (read.log_fd < 0) return not_offered("--log-fd", log_fd, "a descriptor is a number from 0");

  const samples::Scope scope = read.request.settings.scope;
  read.request = *request_exact_counts(valgrind::events_for(settings), "");
  read.request.settings.scope = scope;
  read.request.settings.counts_calls = settings.is_callgrind;
  read.request.function_patterns = toggles_;
  read.request.keeps_parts = true;
  return read;
}

}  // namespace skidless::cli
