#include <fmt/core.h>
#include <sys/random.h>
#include <unistd.h>

#include "cli/code_cache_option.h"
#include "cli/hermetic_options.h"
#include "cli/launch.h"
#include "cli/output.h"
#include "cli/pmu_options.h"
#include "cli/stand_in_folder.h"
#include "perf/service_settings.h"
#include "report/caveats.h"
#include "x86/portable_cpu.h"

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
    syntax.options.push_back(code_cache_.option());
    hermetic_.add_to(syntax);
    return syntax;
  }

  Result<Ending> run() override {
    auto service = read_options();
    if (!service) return service.error();
    const auto code_cache_size = code_cache_.size();
    if (!code_cache_size) return code_cache_size.error();
    const auto folder = StandInFolder::create(service->shown.vendor);
    if (!folder) return folder.error();
    folder->path().copy(service->folder.data(), service->folder.size() - 1);

    counts::Settings settings{.code_cache_size = *code_cache_size,
                              .tool = counts::ToolKind::Serve,
                              .tool_memory_size = perf::ServiceSettings::kMemorySize};
    if (const auto prepared = hermetic_.prepare(settings); !prepared) return prepared.error();
    const auto ledger_fd = counts::Ledger::create(settings);
    if (!ledger_fd) return ledger_fd.error();
    if (pwrite(ledger_fd->get(), &*service, sizeof *service,
               static_cast<off_t>(counts::Ledger::tool_memory_offset())) < 0) {
      return Error{.what = "cannot pass the PMU's settings on",
                   .cause = describe_errno(errno),
                   .remedy = "free some memory"};
    }
    return run_and_warn(ledger_fd->get());
  }

 private:
  Result<perf::ServiceSettings> read_options() const {
    const auto model = pmu_.model();
    if (!model) return model.error();
    const auto cpu_model = pmu_.cpu_model();
    if (!cpu_model) return cpu_model.error();
    perf::ServiceSettings service{.pmu = *model,
                                  .host = perf::host_model(),
                                  .cpus = static_cast<uint32_t>(sysconf(_SC_NPROCESSORS_CONF))};
    service.shown = perf::model_to_show(*cpu_model, service.host);
    if (hermetic_.is_on()) {
      if (*cpu_model != perf::ModelChoice::Auto) {
        return Error{.what = "cannot use both --hermetic and --cpu-model",
                     .cause = "a hermetic run has the portable CPU",
                     .remedy = "leave one of them out"};
      }
      service.host = service.shown = {perf::Vendor::Intel, x86::portable_cpuid(1, 0).eax};
    }
    if (getrandom(&service.run_id, sizeof service.run_id, GRND_NONBLOCK) < 0)
      service.run_id = static_cast<uint64_t>(getpid());
    return service;
  }

  Result<Ending> run_and_warn(int ledger_fd) {
    const auto ledger = counts::Ledger::attach(ledger_fd);
    if (!ledger) return ledger.error();
    auto errors = Output::stream(STDERR_FILENO);
    const auto finished = run_under_runtime(command_, ledger_fd, {}, [&] { hermetic_.enter(); });
    if (!finished) return finished.error();
    std::string warnings;
    for (const std::string& line : report::caveats({.notes = ledger->read_notes()}))
      warnings += fmt::format("skidless: {}\n", line);
    // The program's ending matters more than a warning that has nowhere to go.
    if (errors && !warnings.empty()) std::ignore = errors->write(warnings);
    return finished->ending;
  }

  std::vector<std::string> command_;
  PmuOptions pmu_;
  CodeCacheOption code_cache_;
  HermeticOptions hermetic_;
};

}  // namespace

std::unique_ptr<Subcommand> make_run() { return std::make_unique<Run>(); }

}  // namespace skidless::cli
