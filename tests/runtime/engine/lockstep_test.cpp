// A real program, from the dynamic linker's first instruction to exit_group, beside its native run.
#include <fcntl.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <random>

#include "mirror.h"
#include "runtime/engine/modelling/model_log.h"

namespace skidless::engine::test {
namespace {

void execute_workout() {
  dup2(open("/dev/null", O_WRONLY | O_CLOEXEC), STDOUT_FILENO);
  // The kernel writes to an rseq area at any time. Lazy binding saves the vector registers on the
  // stack, in a form that depends on when the CPU last found them all zero.
  const std::array<const char*, 3> environment{"GLIBC_TUNABLES=glibc.pthread.rseq=0", "LD_BIND_NOW=1",
                                               nullptr};
  execle(LIBC_WORKOUT_PATH, "libc_workout", nullptr, environment.data());
}

class Lockstep : public testing::Test {
 protected:
  void run(EngineOptions options, uint64_t seed, const std::optional<counts::Geometry>& geometry = {}) {
    options.trap_outside_results = true;
    Engine engine({}, options);
    if (geometry) engine.cache.add(model_log());
    ReferenceModels models(geometry.value_or(kTinyGeometry));
    const auto step = [&] { geometry ? models.step(native_) : native_.step(); };
    Mirror mirror(native_, engine);
    GuestThread thread(engine);
    Cpu& cpu = thread.cpu;
    thread.restart(native_.registers());
    cpu.set_geometry(geometry.value_or(kTinyGeometry));
    std::mt19937_64 random(seed);

    for (uint64_t stepped = 0;;) {
      const uint64_t hop = 1 + random() % (uint64_t{4} << random() % 11);
      const InsnCount deadline = cpu.retired() + hop;
      const Stop stop = cpu.run_until(deadline);
      ASSERT_LE(cpu.retired(), deadline);
      for (; stepped < cpu.retired().raw; stepped++) step();
      ASSERT_EQ(differences(models.counts(), cpu.slot().simulated), "") << "after " << stepped;
      ASSERT_EQ(differences(native_.snapshot(), thread.snapshot(stop), options.events), "");
      if (stop.reason != Stop::Reason::Trap) {
        ASSERT_EQ(cpu.retired(), deadline);
        continue;
      }

      const bool is_syscall = stop.trap.kind == TrapKind::Syscall;
      traps_.add(stop.trap.kind);
      ASSERT_EQ(is_syscall, native_.next_instruction().is_syscall);
      ASSERT_EQ(is_syscall ? mirror.difference() : "", "");
      if (is_syscall && cpu.registers[Reg::Rax] == SYS_exit_group) break;
      step();
      stepped++;
      cpu.retire(stop);
      ASSERT_EQ(cpu.registers.pc, native_.registers().pc);
      cpu.registers = native_.registers();
      if (is_syscall) mirror.update();
    }
    EXPECT_EQ(cpu.registers[Reg::Rdi], 0) << "the program's exit status";
    EXPECT_TRUE(traps_.has(TrapKind::Cpuid) && traps_.has(TrapKind::Rdtsc));
    flushes_ = engine.cache.flushes();
  }

  uint64_t flushes() const { return flushes_; }

 private:
  Tracee native_{execute_workout};
  counts::EnumSet<TrapKind> traps_;
  uint64_t flushes_ = 0;
};

TEST_F(Lockstep, InstructionsAlone) { run({.events = {}}, 1); }

TEST_F(Lockstep, TheDefaultModels) { run({.events = {}}, 3, counts::Geometry{}); }

TEST_F(Lockstep, ModelsThatAreTooSmallForIt) {
  run({}, 4,
      counts::Geometry{.l1i = {8, 4},
                       .l1d = {4, 8},
                       .l2 = {16, 12},
                       .llc = {32, 16},
                       .itlb = {2, 2},
                       .dtlb = {4, 2},
                       .branches = 256,
                       .targets = 16,
                       .returns = 4});
}

TEST_F(Lockstep, EveryEventInTheOtherVendorsFormAndTheSmallestCache) {
  run({.amd = !host_cpu().amd, .cache_size = CodeCache::kMinSize}, 2);
  EXPECT_GT(flushes(), 0);
}

}  // namespace
}  // namespace skidless::engine::test
