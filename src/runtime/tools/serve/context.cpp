#include "runtime/tools/serve/context.h"

#include <sched.h>

#include <ctime>

namespace skidless::serve {
namespace {

constexpr uint64_t kLongestGuess = 50'000;

}  // namespace

uint64_t read_clock(clockid_t clock) {
  timespec now{};
  clock_gettime(clock, &now);
  return static_cast<uint64_t>(now.tv_sec) * 1'000'000'000 + static_cast<uint64_t>(now.tv_nsec);
}

uint64_t CpuClock::now() {
  const uint64_t wall = read_clock(CLOCK_MONOTONIC);
  if (wall - wall_ < kLongestGuess) return cpu_ + (wall - wall_);
  cpu_ = read_clock(CLOCK_THREAD_CPUTIME_ID);
  wall_ = wall;
  return cpu_;
}

int real_cpu() {
  unsigned cpu = 0;
  getcpu(&cpu, nullptr);
  return static_cast<int>(cpu);
}

int Context::counting_cpu() {
  if (!has_per_cpu_events) return cpu = -1;
  const int real = real_cpu();
  if (real == cpu) return cpu;
  cpu_set_t allowed{};
  sys::call(SYS_sched_getaffinity, 0, sizeof allowed, &allowed);
  if (cpu < 0 || !CPU_ISSET(cpu, &allowed)) cpu = real;
  return cpu;
}

void Context::taken(const counts::TakenBranch& branch) {
  for (pmu::BranchStack& stack : branch_stacks) stack.record(branch);
}

void Context::log_branches(const std::vector<pmu::BranchFilter>& filters) {
  std::erase_if(branch_stacks, [&](const pmu::BranchStack& stack) {
    return std::ranges::count(filters, stack.filter()) == 0;
  });
  for (const pmu::BranchFilter& filter : filters) {
    if (std::ranges::count(branch_stacks, filter, &pmu::BranchStack::filter) == 0)
      branch_stacks.emplace_back(filter);
  }
}

std::vector<counts::TakenBranch> Context::latest_branches(const pmu::BranchFilter& filter) const {
  const auto stack = std::ranges::find(branch_stacks, filter, &pmu::BranchStack::filter);
  return stack != branch_stacks.end() ? stack->latest() : std::vector<counts::TakenBranch>{};
}

void Context::remember_state(const engine::Cpu& own) {
  before = {own.retired(), own.slot().simulated, own.registers, engine::data_addresses(own.registers)};
  for (const pmu::BranchStack& stack : branch_stacks) {
    if (stack.filter().call_stack) before.calls = stack.latest();
  }
}

}  // namespace skidless::serve
