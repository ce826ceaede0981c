#include "frontend/cli/subcommand.h"

namespace skidless::cli {

std::vector<std::unique_ptr<Subcommand>> all_subcommands() {
  std::vector<std::unique_ptr<Subcommand>> all;
  for (const auto make : {make_stat, make_compare, make_profile, make_report, make_run, make_record,
                          make_replay, make_trace, make_debug, make_query, make_serve, make_dap, make_hunt,
                          make_valgrind, make_doctor, make_list, make_cache})
    all.push_back(make());
  return all;
}

Syntax program_syntax() {
  return {.name = "skidless",
          .summary = "An exact software PMU: counts what a Linux program retires, without hardware counters",
          .examples = {{"Count a command's instructions and branches", "skidless stat -- ls -l"},
                       {"Give perf a PMU", "skidless run -- perf stat -e instructions:u ls"},
                       {"Record a run", "skidless record -- date"},
                       {"Repeat it exactly", "skidless replay"},
                       {"See a command's options and examples", "skidless profile --help"}}};
}

}  // namespace skidless::cli
