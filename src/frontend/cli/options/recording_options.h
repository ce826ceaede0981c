#pragma once

#include <fmt/core.h>

#include "frontend/cli/options/code_cache_option.h"
#include "frontend/launch/recording.h"

namespace skidless::cli {

// What the subcommands that record have in common.
struct RecordingOptions {
  Option cpu_option() {
    return {"--cpu", "host|portable", "Show the program this CPU, or one that any AVX2 machine can replay",
            &cpu};
  }

  Result<> read_into(launch::RecordOptions& options) const {
    const auto settings = code_cache.settings();
    if (!settings) return settings.error();
    options.code_cache = *settings;
    options.portable_cpu = cpu == "portable";
    if (options.portable_cpu || cpu.value_or("host") == "host") return {};
    return Error{.what = fmt::format("cannot use --cpu '{}'", *cpu),
                 .cause = "there is no such CPU",
                 .remedy = "use host or portable"};
  }

  std::optional<std::string> cpu;
  CodeCacheOption code_cache;
};

}  // namespace skidless::cli
