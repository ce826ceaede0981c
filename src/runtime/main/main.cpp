// skidless-runtime shares a process with the guest, and starts once for each execve.
//
// Its threads are made by the guest's own clone calls, so libc knows nothing of them and they share
// one thread-local block. Code that runs here uses raw system calls, and not malloc, errno or stdio.
#include "base/fatal.h"
#include "runtime/engine/event_needs.h"
#include "runtime/guest/execution.h"
#include "runtime/guest/host_kernel.h"
#include "runtime/guest/parallel_driver.h"
#include "runtime/guest/ptrace/tracee.h"
#include "runtime/main/startup.h"
#include "runtime/tools/hermetic/hermetic_tool.h"
#include "runtime/tools/inspect/inspector.h"
#include "runtime/tools/profile/profiler.h"
#include "runtime/tools/record/recorder.h"
#include "runtime/tools/regions/region_counter.h"
#include "runtime/tools/replay/whole_run.h"
#include "runtime/tools/serve/server.h"

namespace skidless {
namespace {

run_shm::RunShm* the_shm = nullptr;

template <typename T>
T or_exit(Result<T> result) {
  if (!result) exit_with(result.error());
  return std::move(*result);
}

// From here on, an error of ours leaves the counts incomplete, and the report must say so.
void report_failures_in(run_shm::RunShm& shm) {
  the_shm = &shm;
  on_fatal_error(
      [](std::string_view what) { the_shm->add_note(run_shm::NoteKind::Failed, "a process", what); });
}

void start(guest::Thread& thread, void* argument) {
  auto& handoff = *static_cast<guest::Handoff*>(argument);
  const bool was_traced = handoff.inheritance.trace_controls.is_traced;
  const int former_tid = handoff.inheritance.former_tid;
  or_exit(guest::start_image(thread, std::move(handoff), startup::auxv()));
  // Otherwise /proc still reads the command line from there.
  if (thread.machine.image.known_to_kernel) startup::release_kernel_stack();
  report_failures_in(thread.machine.shm);
  if (was_traced) guest::finish_traced_exec(thread, former_tid);
}

void install_tools(guest::Machine& machine, int shm_fd) {
  const run_shm::Settings& settings = machine.shm.settings();
  engine::count_events(settings.events, machine.space.cache());
  if (settings.tool == run_shm::ToolKind::Serve) or_exit(serve::Server::install(machine, shm_fd));
  if (settings.hermetic.is_on) or_exit(hermetic::HermeticTool::install(machine, shm_fd));
  if (settings.counts_regions) regions::RegionCounter::install(machine);
  if (settings.profile_memory_size != 0) or_exit(profile::Profiler::install(machine, shm_fd));
}

[[noreturn]] void run_replay(const replay::Launch& launch) {
  startup::release_kernel_stack();
  run_shm::RunShm shm = or_exit(run_shm::RunShm::attach(launch.shm_fd));
  guest::HostKernel kernel;
  replay::NoDriver driver;
  const auto machine = std::make_unique<guest::Machine>(shm, or_exit(x86::HostCpu::probe()), kernel, driver);
  install_tools(*machine, launch.shm_fd);
  replay::play(*machine, launch);
}

[[noreturn]] void run_inspected(int shm_fd) {
  startup::release_kernel_stack();
  run_shm::RunShm shm = or_exit(run_shm::RunShm::attach(shm_fd));
  guest::HostKernel kernel;
  replay::NoDriver driver;
  inspect::obey(*std::make_unique<guest::Machine>(shm, or_exit(x86::HostCpu::probe()), kernel, driver));
}

[[noreturn]] void run(guest::Handoff handoff) {
  const int shm_fd = handoff.inheritance.own_fds[static_cast<size_t>(guest::OwnFd::RunShm)];
  run_shm::RunShm shm = or_exit(run_shm::RunShm::attach(shm_fd));
  if (!handoff.is_first) report_failures_in(shm);
  const x86::HostCpu cpu = handoff.is_first ? or_exit(x86::HostCpu::probe()) : handoff.inheritance.host_cpu;

  guest::HostKernel kernel;
  guest::ParallelDriver driver;
  const auto machine = std::make_unique<guest::Machine>(shm, cpu, kernel, driver);
  if (const run_shm::Tracing& tracing = shm.settings().tracing;
      tracing.mode == run_shm::Tracing::Mode::Record) {
    const int inherited = handoff.inheritance.own_fds[static_cast<size_t>(guest::OwnFd::TraceState)];
    or_exit(record::Recorder::install(*machine, handoff.is_first ? tracing.state_fd : inherited));
  }
  install_tools(*machine, shm_fd);
  machine->makes_direct_syscalls = machine->tools.size() == (shm.settings().counts_regions ? 1 : 0);
  machine->has_shared_locks = !machine->makes_direct_syscalls;
  driver.run_first(*or_exit(guest::add_first_thread(*machine, handoff)), start, &handoff);
}

}  // namespace
}  // namespace skidless

int main() {
  const std::span<char*> command_line = skidless::startup::arguments();
  if (auto handoff = skidless::guest::Handoff::parse(command_line, skidless::startup::environment()))
    skidless::run(std::move(*handoff));
  if (const auto replay = skidless::replay::Launch::parse(command_line)) skidless::run_replay(*replay);
  if (const auto shm_fd = skidless::inspect::parse_launch(command_line)) skidless::run_inspected(*shm_fd);
  skidless::exit_with({.what = "skidless-runtime is not a command",
                       .cause = "only skidless itself starts it",
                       .remedy = "run `skidless stat -- COMMAND`"});
}
