#include <fmt/core.h>
#include <unistd.h>

#include "frontend/cli/options/code_cache_option.h"
#include "frontend/cli/options/hermetic_options.h"
#include "frontend/cli/options/model_option.h"
#include "frontend/cli/options/pmu_options.h"
#include "frontend/cli/output.h"
#include "frontend/launch/launch.h"
#include "frontend/launch/service.h"
#include "frontend/report/stat_formats.h"

namespace skidless::cli {
namespace {

class Run : public Subcommand {
 public:
  Syntax syntax() override {
    Syntax syntax{
        .name = "run",
        .summary = "Run a command with a PMU: serve perf_event_open to all of its threads and children",
        .options = pmu_.options(),
        .command = &command_};
    syntax.options.push_back(model_.option());
    syntax.options.push_back(code_cache_.size_option());
    syntax.options.push_back(code_cache_.saving_option());
    hermetic_.add_to(syntax);
    syntax.examples = {{"Let perf count where the machine has no counters",
                        "skidless run -- perf stat -e instructions:u,branches:u ls"},
                       {"Try a tool against two counters and late interrupts",
                        "skidless run --counters 2 --skid 30 -- perf record -c 10000 ls"}};
    return syntax;
  }

  Result<Ending> run() override {
    const auto model = pmu_.model();
    if (!model) return model.error();
    const auto cpu_model = pmu_.cpu_model();
    if (!cpu_model) return cpu_model.error();
    if (hermetic_.is_on() && *cpu_model != perf::ModelChoice::Auto) {
      return Error{.what = "cannot use both --hermetic and --cpu-model",
                   .cause = "a hermetic run has the portable CPU",
                   .remedy = "leave one of them out"};
    }
    const auto code_cache = code_cache_.settings();
    if (!code_cache) return code_cache.error();
    const auto service = launch::Service::prepare(*model, *cpu_model, hermetic_.is_on());
    run_shm::Settings settings{.code_cache = *code_cache};
    if (const auto usable = model_.apply_to(settings); !usable) return usable.error();
    if (const auto prepared = hermetic_.prepare(settings); !prepared) return prepared.error();
    const auto shm_fd = service.create_shm(settings);
    if (!shm_fd) return shm_fd.error();
    return run_and_warn(service, shm_fd->get());
  }

 private:
  Result<Ending> run_and_warn(const launch::Service& service, int shm_fd) {
    const auto shm = run_shm::RunShm::attach(shm_fd);
    if (!shm) return shm.error();
    auto errors = Output::stream(STDERR_FILENO);
    const auto finished = launch::run_under_runtime(command_, shm_fd, {}, [&] { hermetic_.enter(); });
    if (!finished) return finished.error();
    std::string warnings;
    if (!service.has_directory()) {
      warnings =
          "skidless: sysfs did not describe the PMU, so names like cpu/calls/ were unknown: "
          "set TMPDIR to a directory with room\n";
    }
    for (const std::string& line : report::caveats({.notes = shm->read_notes()}))
      warnings += fmt::format("skidless: {}\n", line);
    // The program's ending matters more than a warning that has nowhere to go.
    if (errors && !warnings.empty()) std::ignore = errors->write(warnings);
    return finished->ending;
  }

  std::vector<std::string> command_;
  PmuOptions pmu_;
  ModelOption model_;
  CodeCacheOption code_cache_;
  HermeticOptions hermetic_;
};

}  // namespace

std::unique_ptr<Subcommand> make_run() { return std::make_unique<Run>(); }

}  // namespace skidless::cli
