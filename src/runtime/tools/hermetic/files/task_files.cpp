// Each file is made from the host's, so that a process that has ended still has one. Only fields that every
// kernel has are kept.
#include <fmt/core.h>
#include <sys/sysmacros.h>

#include "base/number.h"
#include "base/text.h"
#include "runtime/guest/files.h"
#include "runtime/guest/machine.h"
#include "runtime/guest/syscalls/proc_files.h"
#include "runtime/tools/hermetic/files/virtual_files.h"

namespace skidless::hermetic {
namespace {

namespace overlay = guest::overlay;

// They tell of the host's scheduler, memory or control groups, and a kernel can be built without each.
constexpr std::string_view kHiddenEntries[] = {
    "map_files", "autogroup", "cgroup",       "cpuset", "io",      "latency", "numa_maps",
    "sched",     "schedstat", "smaps_rollup", "stack",  "syscall", "timers",  "wchan"};

// The parent of orphans, and of the caller.
constexpr int kInit = 1;

// Whom a file is about, by the ids that the guest sees.
struct Subject {
  Caller caller;
  int id;
  bool is_thread;

  // Null for one that has ended, and for the caller of the run.
  const Task* task() const { return caller.run.task(id); }
  int process() const { return task() != nullptr ? task()->process : id; }
  IdTable::Entry& account() const { return caller.run.ids.entry(id == kInit ? IdTable::kCaller : process()); }
  long thread_count() const {
    return std::max<long>(1, std::ranges::count_if(caller.run.tasks(), [&](const Task& other) {
                            return other.is_live() && other.process == process();
                          }));
  }
  // To the kernel, a thread sleeps whenever it waits for its turn.
  std::string_view state(char host) const {
    if (host == 'Z') return "Z (zombie)";
    if (host == 'T') return "T (stopped)";
    if (host == 't') return "t (tracing stop)";
    if (task() == nullptr || task()->is_away) return "S (sleeping)";
    if (task()->state == Task::State::Vforking) return "D (disk sleep)";
    return task()->state == Task::State::Ready || task()->was_signalled ? "R (running)" : "S (sleeping)";
  }
};

int number_in(std::string_view text) { return parse_number<int>(trimmed(text)).value_or(0); }

// Whoever is outside the run goes by the name of init.
int shown_parent(const IdTable& ids, std::string_view real) {
  const int parent = ids.shown(number_in(real));
  return IdTable::is_virtual(parent) ? parent : kInit;
}

std::string statistics(const Subject& subject, std::string_view host) {
  const size_t name_start = host.find('(');
  const size_t name_end = host.rfind(')');
  if (name_end == std::string_view::npos) return {};
  // By their numbers in proc(5).
  std::array<std::string_view, 53> field{};
  std::string_view rest = host.substr(name_end + 2);
  for (size_t i = 3; i < field.size(); i++) field[i] = take_until(rest, i + 1 < field.size() ? ' ' : '\n');
  const IdTable& ids = subject.caller.run.ids;
  const Task* task = subject.task();
  const Nanos used = subject.is_thread && task != nullptr ? task->cpu_time : subject.account().cpu_time;
  const bool is_own = subject.process() == subject.caller.task.process;
  return fmt::format(
      "{} {} {} {} {} {} 0 -1 0 0 0 0 0 {} 0 {} 0 {} {} {} 0 {} {} {} {} 0 0 {} 0 0 0 0 0 0 0 0 0 {} 0 {} {} "
      "0 0 0 0 0 0 0 0 0 0 {}\n",
      subject.id, host.substr(name_start, name_end + 1 - name_start), subject.state(field[3][0])[0],
      shown_parent(ids, field[4]), ids.shown_group(number_in(field[5])),
      ids.shown_session(number_in(field[6])), used / kClockTick,
      subject.account().childrens_cpu_time / kClockTick, field[18], field[19], subject.thread_count(),
      (kUptimeAtStart + subject.account().started) / kClockTick, kProcessSize, kProcessSize / kPageSize,
      UINT64_MAX, is_own ? subject.caller.thread.machine.image.arguments.start.raw : 0, field[38], field[40],
      field[41], field[52]);
}

std::string status(const Subject& subject, std::string_view host) {
  std::map<std::string_view, std::string_view> field;
  while (!host.empty()) {
    std::string_view line = take_until(host, '\n');
    const std::string_view key = take_until(line, ':');
    field[key] = line.substr(std::min<size_t>(1, line.size()));
  }
  const auto kept = [&](std::initializer_list<std::string_view> keys) {
    std::string lines;
    for (const std::string_view key : keys) {
      if (field.contains(key)) lines += fmt::format("{}:\t{}\n", key, field[key]);
    }
    return lines;
  };
  const IdTable& ids = subject.caller.run.ids;
  const Task* task = subject.task();
  const abi::SigSet blocked = task == &subject.caller.task ? subject.caller.thread.signals.mask
                              : task != nullptr            ? task->blocked
                                                           : abi::SigSet{};
  return kept({"Name", "Umask"}) +
         fmt::format("State:\t{}\nTgid:\t{}\nPid:\t{}\nPPid:\t{}\nTracerPid:\t{}\n",
                     subject.state(field["State"].empty() ? 'Z' : field["State"][0]), subject.process(),
                     subject.id, shown_parent(ids, field["PPid"]), ids.shown(number_in(field["TracerPid"]))) +
         kept({"Uid", "Gid", "Groups"}) +
         fmt::format(
             "VmPeak:\t{0} kB\nVmSize:\t{0} kB\n{1}VmHWM:\t{0} kB\nVmRSS:\t{0} kB\nVmData:\t{0} kB\n"
             "VmSwap:\t0 kB\nThreads:\t{2}\n",
             kProcessSize / kKiB, kept({"VmLck"}), subject.thread_count()) +
         kept({"SigPnd", "ShdPnd"}) + fmt::format("SigBlk:\t{:016x}\n", blocked.bits) +
         kept({"SigIgn", "CapInh", "CapPrm", "CapEff", "CapAmb", "NoNewPrivs"});
}

std::string sizes(const Subject& /*subject*/, std::string_view /*host*/) {
  return fmt::format("{0} {0} 0 0 0 0 0\n", kProcessSize / kPageSize);
}

std::string children(const Subject& subject, std::string_view host) {
  std::string text;
  while (!host.empty())
    text += fmt::format("{} ", subject.caller.run.ids.shown(number_in(take_until(host, ' '))));
  return text;
}

std::string limits(const Subject& subject, std::string_view host) {
  return guest::edit_limits(host, [&](int resource, rlimit real) {
    return HostFacts::is_derived(resource) ? subject.caller.run.host.shown_limit(resource, real) : real;
  });
}

// The numbers of inodes and mounts are left out, as on older kernels.
std::string descriptor_info(const Subject& subject, std::string_view host) {
  std::string text;
  while (!host.empty()) {
    const std::string_view line = take_until(host, '\n');
    std::string_view value = line;
    const std::string_view key = take_until(value, ':');
    if (key == "Pid" || key == "NSpid") {
      text += fmt::format("{}:\t{}\n", key, subject.caller.run.ids.shown(number_in(value)));
    } else if (key != "ino" && key != "eventfd-id") {
      text.append(line) += '\n';
    }
  }
  return text;
}

// One line of maps, with the numbers that stat gives.
std::string mapping(FileTable& files, std::string_view line) {
  constexpr size_t kNameColumn = 73;
  std::string_view rest = line;
  for (int field = 0; field < 3; field++) take_until(rest, ' ');
  const std::string_view start = line.substr(0, line.size() - rest.size());
  const auto high = leading_number<unsigned>(take_until(rest, ':'), 16);
  const dev_t real = makedev(high, leading_number<unsigned>(take_until(rest, ' '), 16));
  const ino_t inode = parse_number<ino_t>(take_until(rest, ' ')).value_or(0);
  if (inode == 0) return std::string(line);
  const dev_t shown = files.shown_device(real);
  return fmt::format(
      "{:{}}{}",
      fmt::format("{}{:02x}:{:02x} {} ", start, major(shown), minor(shown), files.shown_inode(real, inode)),
      kNameColumn, trimmed(rest));
}

// In smaps, how much is resident depends on the host, so all of it is said to be. Another process's file
// still has the runtime's mappings, which depend on what was in the cache.
std::string mappings(const Subject& subject, std::string_view host) {
  std::string text;
  std::string_view size;
  bool is_runtimes = false;
  while (!host.empty()) {
    const std::string_view line = take_until(host, '\n');
    std::string_view value = line;
    const std::string_view key = take_until(value, ':');
    const bool is_heading = key.find(' ') != std::string_view::npos;
    if (is_heading) is_runtimes = guest::layout::is_runtimes({leading_number<uint64_t>(line, 16)});
    if (is_runtimes) continue;
    if (is_heading) {
      text.append(mapping(subject.caller.run.files, line)) += '\n';
    } else if (key == "Size" || key == "Rss" || key == "Pss") {
      if (key == "Size") size = trimmed(value);
      text += fmt::format("{}: {:>{}}\n", key, size, 25 - key.size());
    } else if (key == "KernelPageSize" || key == "MMUPageSize" || key == "Locked" || key == "VmFlags") {
      text.append(line) += '\n';
    }
  }
  return text;
}

using Editor = std::string (*)(const Subject&, std::string_view host);

Editor editor_of(std::string_view entry) {
  if (entry == "stat") return statistics;
  if (entry == "status") return status;
  if (entry == "statm") return sizes;
  if (entry == "children") return children;
  if (entry == "limits") return limits;
  if (entry == "maps" || entry == "smaps") return mappings;
  return entry.starts_with("fdinfo/") ? descriptor_info : nullptr;
}

// Such as "pipe:[1234]", or "/proc/56/fd". `link` leads to the file.
std::string shown_target(RunState& run, const std::string& link, std::string target) {
  if (target.starts_with("/proc/")) return shown_proc_path(run.ids, target);
  struct stat file {};
  if (sys::call(SYS_stat, link.c_str(), &file) < 0) return target;
  const std::string number = fmt::format(":[{}]", file.st_ino);
  if (target.starts_with('/') || !target.ends_with(number)) return target;
  target.resize(target.size() - number.size());
  return fmt::format("{}:[{}]", target, run.files.shown_inode(file.st_dev, file.st_ino));
}

}  // namespace

std::string shown_proc_path(const IdTable& ids, std::string_view path) {
  std::string shown;
  for (std::string_view before; !path.empty();) {
    const std::string_view name = take_until(path, '/');
    const bool is_id = (before == "proc" || before == "task") && number_in(name) != 0;
    if (!name.empty())
      shown += is_id ? fmt::format("/{}", ids.shown(number_in(name))) : fmt::format("/{}", name);
    before = name;
  }
  return shown;
}

guest::VirtualFile task_file(const Caller& caller, const guest::SystemPath& path) {
  const IdTable& ids = caller.run.ids;
  const int given = path.tid != 0 ? path.tid : path.pid;
  const std::string_view entry = path.task_entry();
  if (IdTable::is_virtual(given)) {
    // /proc may be that of an outer pid namespace, which has other ids.
    if (given == caller.task.process && path.tid == 0) return overlay::Renamed{"self"};
    if (given == IdTable::kCallersGroup || given == IdTable::kCallersSession || ids.real(given) == given)
      return overlay::Hidden{};
    return overlay::Renamed{std::to_string(ids.real(given))};
  }
  int id = ids.shown(given);
  const bool is_known = IdTable::is_virtual(id) || (id == kInit && !path.is_own);
  if (!is_known && !path.is_own) return overlay::Hidden{};
  if (!is_known) id = path.tid != 0 ? caller.task.id : caller.task.process;
  if (std::ranges::find(kHiddenEntries, entry) != std::end(kHiddenEntries)) return overlay::Hidden{};
  if (entry == "oom_score") return overlay::Text{[](int /*fd*/) { return "0\n"; }};

  guest::VirtualFile below = guest::look_up_proc_file(caller.thread, path);
  if (std::holds_alternative<overlay::Hidden>(below)) return below;
  if (entry == "cwd" || entry.starts_with("fd/") || entry.starts_with("ns/")) {
    return overlay::Link{[&run = caller.run, link = fmt::format("/proc/{}/{}", given, entry)](
                             std::string target) { return shown_target(run, link, std::move(target)); }};
  }
  const Editor editor = editor_of(entry);
  if (editor == nullptr) return {};
  return overlay::Text{
      [subject = Subject{caller, id, path.tid != 0}, editor, below = std::move(below)](int fd) {
        const auto* own = std::get_if<overlay::Text>(&below);
        return editor(subject, own != nullptr ? own->make(fd).value_or("")
                                              : guest::read_to_end(subject.caller.thread, fd));
      }};
}

}  // namespace skidless::hermetic
