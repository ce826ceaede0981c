#include "frontend/launch/service.h"

#include <sys/random.h>
#include <unistd.h>

#include "base/lifted_limit.h"
#include "common/cpuid/cpuid.h"

namespace skidless::launch {

Service Service::prepare(const pmu::Options& model, perf::ModelChoice cpu_model, bool portable_cpu) {
  perf::ServiceSettings settings{
      .pmu = model, .host = perf::host_model(), .cpus = static_cast<uint32_t>(sysconf(_SC_NPROCESSORS_CONF))};
  settings.shown = perf::model_to_show(cpu_model, settings.host);
  if (portable_cpu) settings.host = settings.shown = {perf::Vendor::Intel, x86::portable_cpuid(1, 0).eax};
  // rr knows few models, and on AMD's it steps through 10,000 branches before each signal, against 100.
  const bool is_free = cpu_model == perf::ModelChoice::Auto && !portable_cpu;
  settings.shown_to_rr =
      is_free ? perf::model_to_show(perf::ModelChoice::Skylake, settings.host) : settings.shown;
  if (getrandom(&settings.run_id, sizeof settings.run_id, GRND_NONBLOCK) < 0)
    settings.run_id = static_cast<uint64_t>(getpid());
  auto directory = PmuDirectory::create(settings.shown);
  if (directory) directory->path().copy(settings.directory.data(), settings.directory.size() - 1);
  return {settings, std::move(directory)};
}

Result<Fd> Service::create_shm(run_shm::Settings settings) const {
  settings.tool = run_shm::ToolKind::Serve;
  settings.tool_memory_size = perf::ServiceSettings::kMemorySize;
  auto shm = run_shm::RunShm::create(settings);
  if (!shm) return shm;
  const LiftedLimit lifted(RLIMIT_FSIZE);
  if (pwrite(shm->get(), &settings_, sizeof settings_,
             static_cast<off_t>(run_shm::RunShm::tool_memory_offset())) < 0) {
    return Error{.what = "cannot pass the PMU's settings on",
                 .cause = describe_errno(errno),
                 .remedy = "free some memory"};
  }
  return shm;
}

}  // namespace skidless::launch
