#include <fmt/core.h>

#include "base/number.h"
#include "runtime/guest/overlay/cpu_info.h"
#include "runtime/tools/hermetic/files/virtual_files.h"

namespace skidless::hermetic {
namespace {

namespace overlay = guest::overlay;

// Control groups, the layout of processors and memory, and the kernel's statistics. Programs do without
// them on other systems.
constexpr std::string_view kHidden[] = {
    "/proc/buddyinfo",  "/proc/cgroups",     "/proc/interrupts",         "/proc/pagetypeinfo",
    "/proc/pressure",   "/proc/schedstat",   "/proc/slabinfo",           "/proc/softirqs",
    "/proc/timer_list", "/proc/vmallocinfo", "/proc/zoneinfo",           "/proc/driver/rtc",
    "/sys/fs/cgroup",   "/sys/kernel/mm",    "/sys/devices/system/node", "/proc/sys/kernel/ns_last_pid"};
constexpr std::string_view kCpuDirectory = "/sys/devices/system/cpu/";

constexpr std::pair<std::string_view, std::string_view> kFixed[] = {
    {"/proc/cmdline", "\n"},
    {"/proc/diskstats", ""},
    // Every program that links libselinux reads it.
    {"/proc/filesystems", "nodev\tproc\nnodev\tsysfs\nnodev\ttmpfs\n\text4\n"},
    {"/proc/loadavg", "0.00 0.00 0.00 1/1 1\n"},
    {"/proc/swaps", "Filename\t\t\t\tType\t\tSize\t\tUsed\t\tPriority\n"},
    {"/proc/version", "Linux version 6.1.0 #1 SMP\n"},
    {"/proc/vmstat", "pgpgin 0\npgpgout 0\npswpin 0\npswpout 0\npgfault 0\npgmajfault 0\n"},
    {"/proc/sys/kernel/osrelease", "6.1.0\n"},
    {"/proc/sys/kernel/pid_max", "6000000\n"},
    {"/proc/sys/kernel/random/boot_id", "00000000-0000-4000-8000-000000000000\n"},
    {"/proc/sys/kernel/random/entropy_avail", "256\n"},
    {"/proc/sys/kernel/threads-max", "16384\n"},
    {"/proc/sys/kernel/version", "#1 SMP\n"},
    {"/proc/sys/vm/overcommit_memory", "0\n"}};

std::string cpu_info(const Caller& caller) {
  std::string text;
  for (uint32_t cpu = 0; cpu < caller.settings.cpus; cpu++) {
    text += fmt::format(
        "processor\t: {0}\nvendor_id\t:\ncpu family\t:\nmodel\t\t:\nmodel name\t:\nstepping\t:\n"
        "cpu MHz\t\t: 1000.000\ncache size\t:\nphysical id\t: 0\nsiblings\t: {1}\ncore id\t\t: {0}\n"
        "cpu cores\t: {1}\nflags\t\t:\n\n",
        cpu, caller.settings.cpus);
  }
  return guest::cpu_info_as_shown(caller.thread, text);
}

std::string cpu_list(const Caller& caller) {
  return caller.settings.cpus == 1 ? "0\n" : fmt::format("0-{}\n", caller.settings.cpus - 1);
}

std::string system_statistics(const Caller& caller) {
  const Nanos busy = caller.run.now / kClockTick;
  std::string text = fmt::format("cpu  {} 0 0 0 0 0 0 0 0 0\n", busy);
  for (uint32_t cpu = 0; cpu < caller.settings.cpus; cpu++)
    text += fmt::format("cpu{} {} 0 0 0 0 0 0 0 0 0\n", cpu, cpu == 0 ? busy : 0);
  return text + fmt::format("btime {}\n", (kDateAtStart - kUptimeAtStart) / kSecond);
}

std::string memory_info(const Caller& /*caller*/) {
  return fmt::format(
      "MemTotal:       {0} kB\nMemFree:        {1} kB\nMemAvailable:   {1} kB\nBuffers:        0 kB\n"
      "Cached:         0 kB\nSwapCached:     0 kB\nSwapTotal:      0 kB\nSwapFree:       0 kB\n",
      kMemorySize / kKiB, kFreeMemory / kKiB);
}

std::string uptime(const Caller& caller) {
  const Nanos ticks = caller.run.read({}) / kClockTick;
  return fmt::format("{}.{:02} 0.00\n", ticks / 100, ticks % 100);
}

std::string random_uuid(const Caller& caller) {
  const uint64_t high = caller.run.next_random();
  const uint64_t low = caller.run.next_random();
  return fmt::format("{:08x}-{:04x}-4{:03x}-8{:03x}-{:012x}\n", high >> 32, high >> 16 & 0xffff, high & 0xfff,
                     low >> 52, low << 16 >> 16);
}

std::string host_name(const Caller& caller) {
  return fmt::format("{}\n", caller.run.host.shown_names().nodename);
}
std::string domain_name(const Caller& caller) {
  return fmt::format("{}\n", caller.run.host.shown_names().domainname);
}

using Generator = std::string (*)(const Caller&);

Generator generator_of(std::string_view name) {
  if (name == "/proc/cpuinfo") return cpu_info;
  if (name == "/proc/meminfo") return memory_info;
  if (name == "/proc/stat") return system_statistics;
  if (name == "/proc/uptime") return uptime;
  if (name == "/proc/sys/kernel/hostname") return host_name;
  if (name == "/proc/sys/kernel/domainname") return domain_name;
  if (name == "/proc/sys/kernel/random/uuid") return random_uuid;
  if (!name.starts_with(kCpuDirectory)) return nullptr;
  name.remove_prefix(kCpuDirectory.size());
  return name == "online" || name == "possible" || name == "present" ? cpu_list : nullptr;
}

}  // namespace

guest::VirtualFile machine_file(const Caller& caller, const guest::SystemPath& path) {
  const std::string_view name = path.name;
  if (const Generator generator = generator_of(name))
    return overlay::Text{[caller, generator](int /*fd*/) { return generator(caller); }};
  for (const auto& fixed : kFixed) {
    if (fixed.first == name) return overlay::Text{[&fixed](int /*fd*/) { return std::string(fixed.second); }};
  }
  if (name.starts_with(kCpuDirectory) || std::ranges::find(kHidden, name) != std::end(kHidden))
    return overlay::Hidden{};
  const Task& task = caller.task;
  if (name == "/proc/self")
    return overlay::Link{[&task](const std::string& /*target*/) { return fmt::format("{}", task.process); }};
  if (name != "/proc/thread-self") return {};
  return overlay::Link{
      [&task](const std::string& /*target*/) { return fmt::format("{}/task/{}", task.process, task.id); }};
}

std::string listed_name(const Caller& caller, const guest::SystemPath& directory, const std::string& name) {
  if (const auto id = parse_number<int>(name);
      id && (directory.name == "/proc" || directory.task_entry() == "task")) {
    const int shown = caller.run.ids.shown(*id);
    return IdTable::is_virtual(shown) ? std::to_string(shown) : directory.is_own ? name : "";
  }
  if (name == "." || name == "..") return name;
  guest::SystemPath path = directory;
  path.name.append("/").append(name);
  const guest::VirtualFile file = (path.pid != 0 ? task_file : machine_file)(caller, path);
  return std::holds_alternative<overlay::Hidden>(file) ? "" : name;
}

}  // namespace skidless::hermetic
