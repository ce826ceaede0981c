#include "runtime/guest/core_dump.h"

#include <sys/mman.h>
#include <sys/resource.h>

#include <climits>

#include "runtime/engine/guest_memory.h"
#include "runtime/guest/lifetime.h"
#include "runtime/guest/machine.h"
#include "runtime/guest/signals/delivery.h"
#include "runtime/guest/signals/settings.h"

namespace skidless::guest {
namespace {

// A thread that does not answer is dumped as it is.
constexpr int kMaxDumpNaps = 2000;
constexpr timespec kDumpNap{.tv_nsec = 100'000};
constexpr std::array<uint8_t, 2> kJumpToItself{0xeb, 0xfe};

template <typename Condition>
void await_for_dump(Condition holds) {
  for (int nap = 0; nap < kMaxDumpNaps && !holds(); nap++) sys::call(SYS_nanosleep, &kDumpNap, nullptr);
}

// The caller holds the machine's lock.
std::vector<Thread*> siblings_of(const Thread& thread) {
  std::vector<Thread*> siblings;
  for (const auto& [key, other] : thread.machine.threads()) {
    if (key != &thread && other->process == thread.process && !other->exit_status)
      siblings.push_back(other.get());
  }
  return siblings;
}

// Only a jump to itself holds a thread at the guest's address. A file's page stays out of the dump, so that a
// debugger takes it from the file.
bool plant_loop(Thread& thread) {
  const GuestAddr pc = thread.cpu.registers.pc;
  const GuestRange pages{pc.page_down(), (pc + kJumpToItself.size()).page_up()};
  const auto area = thread.machine.space.areas().find(pc);
  if (!area || area->value.origin == Origin::Aliased || !area->range.contains(pages.end - 1) ||
      sys::call(SYS_mprotect, pages.start, pages.size(), PROT_READ | PROT_WRITE | PROT_EXEC) != 0)
    return false;
  if (area->value.origin == Origin::Module) sys::call(SYS_madvise, pages.start, pages.size(), MADV_DONTDUMP);
  std::ranges::copy(kJumpToItself, reinterpret_cast<uint8_t*>(pc.raw));
  return true;
}

[[noreturn]] void load_guests_registers(Thread& thread, abi::SigSet mask) {
  x86::VectorState::Frame vectors;
  abi::Ucontext context = take_context(thread, vectors);
  context.mask = mask;
  context.machine.flags &= ~x86::flag::kTrap;
  const x86::Registers& registers = thread.cpu.registers;
  asm volatile("wrfsbase %0; wrgsbase %1; mov %2, %%rsp; syscall"
               :
               : "r"(registers.fs_base), "r"(registers.gs_base), "r"(&context), "a"(SYS_rt_sigreturn)
               : "memory");
  __builtin_unreachable();
}

}  // namespace

void follow_core_limit(Thread& thread) {
  rlimit limit{};
  sys::call(SYS_getrlimit, RLIMIT_CORE, &limit);
  if (limit.rlim_cur == 0 || std::exchange(thread.process->may_dump_core, true)) return;
  catch_fatal_signals(thread);
}

void gather_threads_for_dump(Thread& thread) {
  Process& process = *thread.process;
  // There the others wait for a turn, inside a tool.
  if (!thread.machine.is_scheduled_by_kernel) return;
  park_threads(thread, process);
  process.dump = Process::Dump::Gathering;
  await_for_dump([&] {
    sys::call(SYS_futex, &process.parked_by, FUTEX_WAKE_PRIVATE, INT_MAX);
    const Lock lock(thread.machine.mutex);
    std::vector<Thread*> late = siblings_of(thread);
    std::erase_if(late, [](const Thread* other) { return other->dump != Process::Dump::None; });
    for (const Thread* other : late) send_notice(process.pid, other->tid, {Notice::Kind::Wake});
    return late.empty();
  });
}

void wait_for_dump(Thread& thread) {
  const auto all = abi::SigSet::all();
  sys::call(SYS_rt_sigprocmask, SIG_SETMASK, &all, nullptr, sizeof all);
  thread.dump = Process::Dump::Gathering;
  while (thread.dump != Process::Dump::Loading)
    sys::call(SYS_futex, &thread.dump, FUTEX_WAIT_PRIVATE, Process::Dump::Gathering, nullptr);
  thread.process->threads_to_load--;
  load_guests_registers(thread, all);
}

void dump_core(Thread& thread, const siginfo_t& info) {
  Process& process = *thread.process;
  std::unique_lock lock(thread.machine.mutex);
  std::vector<Thread*> others = siblings_of(thread);
  lock.unlock();
  std::erase_if(others,
                [](Thread* other) { return other->dump == Process::Dump::None || !plant_loop(*other); });
  // Two loops can overlap.
  std::erase_if(others, [](const Thread* other) {
    return engine::read_guest<std::array<uint8_t, 2>>(other->cpu.registers.pc) != kJumpToItself;
  });
  process.threads_to_load = static_cast<int>(others.size());
  for (Thread* other : others) {
    other->dump = Process::Dump::Loading;
    sys::call(SYS_futex, &other->dump, FUTEX_WAKE_PRIVATE, 1);
  }
  await_for_dump([&] { return process.threads_to_load == 0; });
  // The last of them has a few instructions to go.
  constexpr timespec kLastSteps{.tv_nsec = 20'000'000};
  if (!others.empty()) sys::call(SYS_nanosleep, &kLastSteps, nullptr);
  for (const GuestRange own : layout::kRuntimeRanges)
    sys::call(SYS_madvise, own.start, own.size(), MADV_DONTDUMP);
  if (sys::call(SYS_rt_tgsigqueueinfo, process.pid, thread.tid, info.si_signo, &info) == 0)
    load_guests_registers(thread, abi::SigSet::all().without(abi::SigSet::of({info.si_signo})));
}

}  // namespace skidless::guest
