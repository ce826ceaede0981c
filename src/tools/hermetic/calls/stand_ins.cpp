#include "tools/hermetic/calls/stand_ins.h"

#include <fcntl.h>
#include <fmt/core.h>

#include <bit>
#include <charconv>
#include <climits>

#include "abi/call_text.h"
#include "guest/files.h"
#include "guest/machine.h"
#include "x86/extensions.h"
#include "x86/guest_memory.h"

namespace skidless::hermetic {
namespace {

// Control groups, and the layout of processors and memory. Programs do without them on other systems.
constexpr std::string_view kHidden[] = {
    "/proc/cgroups",  "/proc/self/cgroup",        "/sys/fs/cgroup",
    "/sys/kernel/mm", "/sys/devices/system/cpu/", "/sys/devices/system/node"};
// What a process is said to occupy.
constexpr uint64_t kProcessSize = 64 * kMiB;

std::string cpu_info(uint32_t cpus) {
  std::string flags = "fpu tsc cx8 cmov clflush mmx fxsr sse sse2 syscall nx rdtscp lm";
  for (const std::string& name : x86::shown_extensions(true)) flags += " " + name;
  std::string text;
  for (uint32_t cpu = 0; cpu < cpus; cpu++) {
    text += fmt::format(
        "processor\t: {0}\nvendor_id\t: GenuineIntel\ncpu family\t: 6\nmodel\t\t: 60\n"
        "model name\t: skidless portable x86-64-v3 CPU @ 1.00GHz\ncpu MHz\t\t: 1000.000\ncache size\t: 8192 "
        "KB\n"
        "physical id\t: 0\nsiblings\t: {1}\ncore id\t\t: {0}\ncpu cores\t: {1}\nflags\t\t: {2}\n\n",
        cpu, cpus, flags);
  }
  return text;
}

std::string system_statistics(const Caller& caller) {
  const Nanos busy = caller.world.now / kClockTick;
  std::string text = fmt::format("cpu  {} 0 0 0 0 0 0 0 0 0\n", busy);
  for (uint32_t cpu = 0; cpu < caller.settings.cpus; cpu++)
    text += fmt::format("cpu{} {} 0 0 0 0 0 0 0 0 0\n", cpu, cpu == 0 ? busy : 0);
  return text + fmt::format("btime {}\n", (kDateAtStart - kUptimeAtStart) / kSecond);
}

long thread_count(const Caller& caller) {
  return std::ranges::count_if(caller.world.tasks(), [&](const Task& task) {
    return task.is_live() && task.process == caller.task.process;
  });
}

int parent_of(const Caller& caller) {
  const int parent = caller.world.ids.entry(caller.task.process).parent;
  return parent != 0 ? parent : IdTable::kCaller;
}

std::string process_statistics(const Caller& caller) {
  IdTable& ids = caller.world.ids;
  const IdTable::Entry& process = ids.entry(caller.task.process);
  return fmt::format(
      "{} ({}) R {} {} {} 0 -1 0 0 0 0 0 {} 0 {} 0 20 0 {} 0 {} {} {} {} 0 0 {} 0 0 0 0 0 0 0 0 0 17 0 0 0 0 "
      "0 0 0 0 0 0 0 0 0 0\n",
      caller.task.process, caller.thread.cpu.slot().name.data(), parent_of(caller),
      ids.shown_group(sys::call(SYS_getpgrp)), ids.shown_session(sys::call(SYS_getsid, 0)),
      process.cpu_time / kClockTick, process.childrens_cpu_time / kClockTick, thread_count(caller),
      kUptimeAtStart / kClockTick, kProcessSize, kProcessSize / kPageSize, UINT64_MAX,
      caller.thread.machine.image.arguments.start.raw);
}

std::string process_status(const Caller& caller) {
  return fmt::format(
      "Name:\t{0}\nState:\tR (running)\nTgid:\t{1}\nPid:\t{1}\nPPid:\t{2}\nTracerPid:\t0\n"
      "Uid:\t{3}\t{3}\t{3}\t{3}\nGid:\t{4}\t{4}\t{4}\t{4}\nVmPeak:\t{5} kB\nVmSize:\t{5} kB\nVmHWM:\t{5} kB\n"
      "VmRSS:\t{5} kB\nThreads:\t{6}\n",
      caller.thread.cpu.slot().name.data(), caller.task.process, parent_of(caller), sys::call(SYS_geteuid),
      sys::call(SYS_getegid), kProcessSize / kKiB, thread_count(caller));
}

std::string random_uuid(World& world) {
  const uint64_t high = world.next_random();
  const uint64_t low = world.next_random();
  return fmt::format("{:08x}-{:04x}-4{:03x}-8{:03x}-{:012x}\n", high >> 32, high >> 16 & 0xffff, high & 0xfff,
                     low >> 52, low << 16 >> 16);
}

std::optional<std::string> contents_of(const Caller& caller, std::string_view path) {
  const uint32_t cpus = caller.settings.cpus;
  if (path == "/sys/devices/system/cpu/online" || path == "/sys/devices/system/cpu/possible" ||
      path == "/sys/devices/system/cpu/present")
    return cpus == 1 ? "0\n" : fmt::format("0-{}\n", cpus - 1);
  if (path == "/proc/cpuinfo") return cpu_info(cpus);
  if (path == "/proc/stat") return system_statistics(caller);
  if (path == "/proc/meminfo") {
    return fmt::format(
        "MemTotal:       {0} kB\nMemFree:        {1} kB\nMemAvailable:   {1} kB\nBuffers:        0 kB\n"
        "Cached:         0 kB\nSwapTotal:      0 kB\nSwapFree:       0 kB\n",
        kMemorySize / kKiB, kFreeMemory / kKiB);
  }
  if (path == "/proc/uptime") return fmt::format("{}.00 0.00\n", caller.world.read({}) / kSecond);
  if (path == "/proc/loadavg") return "0.00 0.00 0.00 1/1 1\n";
  if (path == "/proc/version") return "Linux version 6.1.0 #1 SMP\n";
  // Every program that links libselinux reads it.
  if (path == "/proc/filesystems") return "nodev\tproc\nnodev\tsysfs\nnodev\ttmpfs\n\text4\n";
  if (path == "/proc/sys/kernel/hostname") return "skidless\n";
  if (path == "/proc/sys/kernel/osrelease") return "6.1.0\n";
  if (path == "/proc/sys/kernel/random/uuid") return random_uuid(caller.world);
  if (path == "/proc/sys/kernel/random/boot_id") return "00000000-0000-4000-8000-000000000000\n";
  if (path == "/proc/sys/vm/overcommit_memory") return "0\n";
  if (path == "/proc/self/stat") return process_statistics(caller);
  if (path == "/proc/self/status") return process_status(caller);
  if (path == "/proc/self/statm") return fmt::format("{0} {0} 0 0 0 0 0\n", kProcessSize / kPageSize);
  return std::nullopt;
}

std::string with_real_ids(const IdTable& ids, std::string_view path) {
  std::string real;
  while (!path.empty()) {
    const std::string_view name = path.substr(0, path.find('/', 1));
    path.remove_prefix(name.size());
    int id = 0;
    const bool is_id =
        std::from_chars(name.begin() + 1, name.end(), id).ptr == name.end() && IdTable::is_virtual(id);
    real += is_id ? fmt::format("/{}", ids.real(id)) : std::string(name);
  }
  return real;
}

long open_stand_in(const Caller& caller, std::string_view path, std::string_view contents, uint64_t flags) {
  guest::ThreadFd file =
      guest::memory_file(caller.thread, std::string(guest::base_name(path)).c_str(), contents);
  if (file && (flags & O_CLOEXEC) == 0) sys::call(SYS_fcntl, file.get(), F_SETFD, 0);
  return file.release();
}

long read_link(std::string_view target, uint64_t buffer, uint64_t size) {
  if (static_cast<int>(size) <= 0) return -EINVAL;
  const size_t length = std::min<size_t>(target.size(), static_cast<int>(size));
  return store(buffer, target.data(), length) < 0 ? -EFAULT : static_cast<long>(length);
}

}  // namespace

std::optional<long> path_stand_in(const Caller& caller, Call& call, std::string& real_path) {
  const uint8_t texts = abi::text_arguments(call.number);
  // A link's target is only text.
  if (texts == 0 || call.number == SYS_symlink || call.number == SYS_symlinkat) return std::nullopt;
  const size_t index = std::countr_zero(texts);
  std::array<char, 5> start{};
  const std::string_view head(start.data(),
                              x86::read_guest_prefix({call.args[index]}, start.data(), start.size()));
  if (head != "/proc" && head != "/sys/") return std::nullopt;
  std::string path = x86::read_guest_string({call.args[index]}, PATH_MAX).value_or("");
  if (const std::string own = fmt::format("/proc/{}/", caller.task.process); path.starts_with(own))
    path.replace(0, own.size(), "/proc/self/");

  const bool opens = call.number == SYS_open || call.number == SYS_openat;
  if (const auto contents =
          opens && (call.args[index + 1] & O_ACCMODE) == O_RDONLY ? contents_of(caller, path) : std::nullopt)
    return open_stand_in(caller, path, *contents, call.args[index + 1]);
  if (std::ranges::any_of(kHidden, [&](std::string_view hidden) { return path.starts_with(hidden); }))
    return -ENOENT;
  if ((call.number == SYS_readlink || call.number == SYS_readlinkat) && path == "/proc/self")
    return read_link(fmt::format("{}", caller.task.process), call.args[index + 1], call.args[index + 2]);
  real_path = with_real_ids(caller.world.ids, path);
  call.args[index] = sys::word(real_path.c_str());
  return std::nullopt;
}

}  // namespace skidless::hermetic
