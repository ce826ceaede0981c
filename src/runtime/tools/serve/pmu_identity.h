// How the machine looks to a client that searches for a PMU.
#pragma once

#include "common/perf/cpu_model.h"
#include "runtime/guest/machine.h"
#include "runtime/tools/serve/run_state.h"
#include "runtime/x86/registers.h"

namespace skidless::serve {

// Lays the files of common/perf/system_files.h over the host's.
void show_pmu_files(guest::Machine& machine);

// Answers cpuid where the model that we show differs from the host's.
bool show_cpu_model(const perf::CpuModel& shown, x86::Registers& registers);
const perf::CpuModel& model_shown_to(const Task& task);
bool is_rr(const guest::Thread& thread);

}  // namespace skidless::serve
