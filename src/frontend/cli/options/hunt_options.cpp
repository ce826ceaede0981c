#include "frontend/cli/options/hunt_options.h"

#include <fmt/core.h>
#include <sched.h>

#include <charconv>

#include "base/number.h"

namespace skidless::cli {
namespace {

constexpr const char* kDefaultSeeds = "1-1000";
constexpr const char* kDefaultTimeout = "60s";
constexpr uint64_t kMaxJobs = 1024;
constexpr double kMaxSeconds = 1e7;

Error bad_value(std::string_view option, std::string_view text, std::string cause, std::string remedy) {
  return {fmt::format("cannot use {} '{}'", option, text), std::move(cause), std::move(remedy)};
}

std::optional<uint64_t> number_in(std::string_view text) {
  const auto number = parse_number<uint64_t>(text);
  return number && *number <= INT64_MAX ? number : std::nullopt;
}

std::optional<std::pair<uint64_t, uint64_t>> pair_in(std::string_view text, char separator) {
  const size_t middle = text.find(separator);
  const auto first = number_in(text.substr(0, middle));
  const auto second = middle == std::string_view::npos ? std::nullopt : number_in(text.substr(middle + 1));
  return first && second ? std::optional(std::pair(*first, *second)) : std::nullopt;
}

Result<hunt::Seeds> read_seeds(const std::string& text, const std::string& shard_text) {
  const auto single = number_in(text);
  const auto range = single ? std::pair(*single, *single) : pair_in(text, '-');
  if (!range || range->first > range->second)
    return bad_value("--seeds", text, "it is no rising range of whole numbers", "write it like 1-500");
  const auto shard = pair_in(shard_text, '/');
  if (!shard || shard->second == 0 || shard->first > shard->second) {
    return bad_value("--shard", shard_text, "it is not I/N with I from 1 to N",
                     "write it like 2/8; shard 0 is shard N, so counting from 0 works too");
  }
  const auto [index, shards] = *shard;
  const uint64_t first = range->first + (index + shards - range->first % shards) % shards;
  return hunt::Seeds{first, first > range->second ? 0 : (range->second - first) / shards + 1, shards};
}

Result<std::chrono::milliseconds> read_timeout(const std::string& text) {
  constexpr std::pair<std::string_view, double> kUnits[] = {
      {"", 1}, {"ms", 1e-3}, {"s", 1}, {"m", 60}, {"h", 3600}};
  double number = 0;
  const char* end = text.data() + text.size();
  const std::string_view unit(std::from_chars(text.data(), end, number).ptr, end);
  for (const auto& [name, length] : kUnits) {
    if (const double seconds = number * length; name == unit && seconds >= 1e-3 && seconds <= kMaxSeconds)
      return std::chrono::milliseconds(static_cast<int64_t>(seconds * 1000));
  }
  return bad_value("--timeout", text, "it is no length of time", "write it like 30, 500ms, 2.5s, 10m or 1h");
}

uint64_t usable_cpus() {
  cpu_set_t cpus;
  return sched_getaffinity(0, sizeof cpus, &cpus) == 0 ? CPU_COUNT(&cpus) : 1;
}

}  // namespace

Result<uint64_t> read_seed(const std::string& text) {
  if (const auto seed = number_in(text)) return *seed;
  return bad_value("--chaos", text, "a seed is a whole number below 2^63", "use one such as 1");
}

std::vector<Option> HuntOptions::options() {
  return {{"--seeds", "A-B", fmt::format("The chaos seeds to try (default: {})", kDefaultSeeds), &seeds_},
          {"-j,--jobs", "N", "How many to record at once (default: one for each CPU)", &jobs_},
          {"--timeout", "T", fmt::format("A run that takes longer has failed (default: {})", kDefaultTimeout),
           &timeout_},
          {"--shard", "I/N", "Try only every Nth seed, for the Ith of N machines", &shard_}};
}

Result<hunt::HuntPlan> HuntOptions::plan() const {
  const auto seeds = read_seeds(seeds_.value_or(kDefaultSeeds), shard_.value_or("1/1"));
  if (!seeds) return seeds.error();
  const auto timeout = read_timeout(timeout_.value_or(kDefaultTimeout));
  if (!timeout) return timeout.error();
  const uint64_t jobs = jobs_ ? number_in(*jobs_).value_or(0) : usable_cpus();
  if (jobs == 0 || jobs > kMaxJobs)
    return bad_value("-j", jobs_.value_or(""), fmt::format("it is no number from 1 to {}", kMaxJobs),
                     "use one such as 4");
  return hunt::HuntPlan{*seeds, jobs, *timeout};
}

}  // namespace skidless::cli
