#include "frontend/cli/options/hermetic_options.h"

#include <fmt/format.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <map>

#include "base/number.h"
#include "common/cpuid/extensions.h"

namespace skidless::cli {
namespace {

constexpr uint64_t kMaxCpus = 1024;

Result<uint64_t> number_or_min(const std::optional<std::string>& text, std::string_view option, uint64_t min,
                               uint64_t max) {
  if (!text) return min;
  const auto number = parse_number<uint64_t>(*text);
  if (number && *number >= min && *number <= max) return *number;
  return Error{.what = fmt::format("cannot use {} '{}'", option, *text),
               .cause = "that is not a whole number in its range",
               .remedy = fmt::format("give one from {} to {}", min, max)};
}

Result<> check_host() {
  const std::vector<std::string> missing = x86::missing_extensions(x86::shown_extensions(true));
  if (missing.empty()) return {};
  return Error{
      .what = "cannot use --hermetic on this machine",
      .cause = fmt::format("the portable CPU has {}, which this one lacks", fmt::join(missing, ", ")),
      .remedy = "use a machine with AVX2"};
}

// A hard limit can only fall.
void set_limit(__rlimit_resource resource, rlim_t soft, rlim_t hard) {
  rlimit limit{};
  getrlimit(resource, &limit);
  limit.rlim_max = std::min(limit.rlim_max, hard);
  limit.rlim_cur = std::min(limit.rlim_max, soft);
  setrlimit(resource, &limit);
}

}  // namespace

void HermeticOptions::add_to(Syntax& syntax) {
  syntax.options.insert(
      syntax.options.end(),
      {{"--hermetic", "", "Fix the environment, CPU, clocks, randomness and schedule, so that counts repeat",
        &is_on_},
       {"--env", "NAME[=VALUE]", "With --hermetic: add a variable, by default with its present value",
        &variables_},
       {"--cpus", "N", "With --hermetic: the number of CPUs that the program sees (default: 1)", &cpus_},
       {"--seed", "N", "With --hermetic: the seed of all randomness (default: 0)", &seed_}});
}

Result<> HermeticOptions::prepare(run_shm::Settings& settings) {
  if (!is_on_) {
    if (variables_.empty() && !cpus_ && !seed_) return {};
    return Error{.what = "cannot use --env, --cpus or --seed here",
                 .cause = "without --hermetic, the program sees the host as it is",
                 .remedy = "add --hermetic"};
  }
  const auto cpus = number_or_min(cpus_, "--cpus", 1, kMaxCpus);
  if (!cpus) return cpus.error();
  const auto seed = number_or_min(seed_, "--seed", 0, UINT64_MAX);
  if (!seed) return seed.error();
  if (auto read = read_environment(); !read) return read;
  settings.hermetic = {.is_on = true, .cpus = static_cast<uint32_t>(*cpus), .seed = *seed};
  settings.portable_cpu = true;
  return check_host();
}

Result<> HermeticOptions::read_environment() {
  std::map<std::string, std::string> values{{"HOME", "/nonexistent"},
                                            {"LANG", "C.UTF-8"},
                                            {"PATH", "/usr/local/bin:/usr/bin:/bin"},
                                            {"TZ", "UTC0"}};
  for (const std::string& variable : variables_) {
    const size_t equals = variable.find('=');
    const std::string name = variable.substr(0, equals);
    const char* value = equals != std::string::npos ? &variable[equals + 1] : getenv(name.c_str());
    if (name.empty() || value == nullptr) {
      return Error{.what = fmt::format("cannot use --env '{}'", variable),
                   .cause = name.empty() ? "it has no name" : "that variable is not set",
                   .remedy = "write --env NAME=VALUE"};
    }
    values[name] = value;
  }
  for (const auto& [name, value] : values) environment_.push_back(fmt::format("{}={}", name, value));
  return {};
}

void HermeticOptions::enter() {
  if (!is_on_) return;
  for (std::string& entry : environment_) pointers_.push_back(entry.data());
  pointers_.push_back(nullptr);
  environ = pointers_.data();
  umask(S_IWGRP | S_IWOTH);
  // These decide where stacks lie, and how far some programs count when they close descriptors.
  set_limit(RLIMIT_STACK, 8 * kMiB, RLIM_INFINITY);
  set_limit(RLIMIT_NOFILE, 1024, 16384);
}

std::vector<std::string> HermeticOptions::environment_names() const {
  std::vector<std::string> names;
  for (const std::string& entry : environment_) names.push_back(entry.substr(0, entry.find('=')));
  return names;
}

}  // namespace skidless::cli
