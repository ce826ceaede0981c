#include "frontend/cli/options/pmu_options.h"

#include <fmt/format.h>

#include "base/number.h"

namespace skidless::cli {
namespace {

using Text = std::optional<std::string>;

constexpr uint32_t kMaxCounters = 4096;
constexpr uint32_t kMaxSkid = 1'000'000;
constexpr uint32_t kMaxPebsRecords = 4096;

// Each in the order of its enum.
constexpr std::array<std::string_view, 3> kFreezes{"off", "on-overflow", "on-pmi"};
constexpr std::array<std::string_view, 4> kBugs{"none", "pinned-group", "pebs-storm", "freeze-undercount"};
constexpr std::array<std::string_view, 5> kModels{"auto", "host", "zen3", "skylake", "icelake"};

std::string listed(std::span<const std::string_view> words) {
  return fmt::format("{}", fmt::join(words, "|"));
}

std::optional<Error> read_number(std::string_view option, const Text& text, uint32_t min, uint32_t max,
                                 uint32_t& number) {
  if (!text) return std::nullopt;
  if (const auto given = parse_number<uint32_t>(*text); given && *given >= min && *given <= max) {
    number = *given;
    return std::nullopt;
  }
  return Error{.what = fmt::format("cannot use {} '{}'", option, *text),
               .cause = "that is not a whole number in range",
               .remedy = fmt::format("give one from {} to {}", min, max)};
}

template <typename Enum>
std::optional<Error> read_word(std::string_view option, const Text& text,
                               std::span<const std::string_view> words, Enum& value) {
  if (!text) return std::nullopt;
  const auto word = std::ranges::find(words, *text);
  if (word == words.end()) {
    return Error{.what = fmt::format("cannot use {} '{}'", option, *text),
                 .cause = "there is no such choice",
                 .remedy = fmt::format("give one of {}", fmt::join(words, ", "))};
  }
  value = static_cast<Enum>(word - words.begin());
  return std::nullopt;
}

}  // namespace

std::vector<Option> PmuOptions::options() {
  return {
      {"--counters", "N", "Have N counters, and share them out in turns (default: unlimited)", &counters_},
      {"--skid", "N", "Interrupt N instructions after an overflow (default: 0)", &skid_},
      {"--freeze", listed(kFreezes), "When all counters stop for an interrupt (default: off)", &freeze_},
      {"--pebs-threshold", "N", "Interrupt once an event has N PEBS records (default: 1)", &pebs_threshold_},
      {"--bug", listed(kBugs), "Bring back a regression of the Linux kernel", &bug_},
      {"--cpu-model", listed(kModels), "The model that CPUID names (default: the host's, if PAPI knows it)",
       &cpu_model_}};
}

Result<pmu::Options> PmuOptions::model() const {
  pmu::Options model;
  for (const auto& error :
       {read_number("--counters", counters_, 1, kMaxCounters, model.counters),
        read_number("--skid", skid_, 0, kMaxSkid, model.skid),
        read_number("--pebs-threshold", pebs_threshold_, 1, kMaxPebsRecords, model.pebs_threshold),
        read_word("--freeze", freeze_, kFreezes, model.freeze), read_word("--bug", bug_, kBugs, model.bug)}) {
    if (error) return *error;
  }
  return model;
}

Result<perf::ModelChoice> PmuOptions::cpu_model() const {
  auto choice = perf::ModelChoice::Auto;
  if (auto error = read_word("--cpu-model", cpu_model_, kModels, choice)) return *error;
  return choice;
}

}  // namespace skidless::cli
