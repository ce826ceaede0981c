#include "runtime/tools/serve/side_band.h"

#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/sysmacros.h>

#include "runtime/guest/files.h"
#include "runtime/guest/memory/maps_text.h"
#include "runtime/tools/serve/output.h"

namespace skidless::serve {
namespace {

// `make` gives the record for an event's attributes, or an empty one if it has not asked for any.
template <typename Make>
void report(const Task& task, Make make) {
  task.for_each_counter([&](const Counter& counter) {
    const bool here = counter.spec.cpu < 0 || counter.spec.cpu == task.pmu().last_reading().cpu;
    if (counter.event->ring == nullptr || !counter.enabled || !counter.leader->enabled || !here) return;
    const perf::Record record = make(counter.event->attr, origin_of(counter, task));
    if (!record.empty()) write_record(counter, task, record);
  });
}

void report_task(const Task& watchdog, uint32_t type, const Task& subject) {
  report(watchdog, [&](const perf_event_attr& attr, const perf::Origin& origin) {
    const bool wanted = attr.task || attr.comm || attr.mmap || attr.mmap2 || attr.mmap_data;
    return wanted ? perf::task_record(attr, origin, type, subject.id(), subject.parent_id) : perf::Record{};
  });
}

perf::MappedFile describe(guest::Thread& thread, const guest::MappingChange& change) {
  constexpr int kAccess = PROT_READ | PROT_WRITE | PROT_EXEC;
  perf::MappedFile file{
      .range = change.range,
      .offset = change.range.start.raw,
      .protection = static_cast<uint32_t>(change.protection & kAccess),
      .flags = static_cast<uint32_t>((change.flags & MAP_SHARED) != 0 ? MAP_SHARED : MAP_PRIVATE),
      .name = "//anon"};
  if (change.range.start == thread.machine.image.vdso.start) {
    file.offset = 0;
    file.name = "[vdso]";
  } else if (struct stat status{}; change.fd >= 0 && sys::call(SYS_fstat, change.fd, &status) == 0) {
    file.offset = change.offset;
    file.major = major(status.st_dev);
    file.minor = minor(status.st_dev);
    file.inode = status.st_ino;
    file.name = guest::path_of(thread, change.fd);
  } else if (change.kind == guest::MappingChange::Kind::Protected) {
    const guest::ThreadFd maps(thread, thread.syscall(SYS_open, "/proc/self/maps", O_RDONLY | O_CLOEXEC));
    if (const auto backing =
            guest::file_mapped_at(guest::read_to_end(thread, maps.get()), change.range.start)) {
      file.offset = backing->offset;
      file.major = backing->major;
      file.minor = backing->minor;
      file.inode = backing->inode;
      file.name = backing->path;
    }
  }
  return file;
}

std::vector<uint8_t> build_id_for(guest::Thread& thread, int fd, const perf::MappedFile& file) {
  if (file.inode == 0) return {};
  // Reading a device could have an effect, and so could opening one.
  struct stat status {};
  const long error =
      fd >= 0 ? sys::call(SYS_fstat, fd, &status) : sys::call(SYS_stat, file.name.c_str(), &status);
  if (error < 0 || !S_ISREG(status.st_mode) || status.st_ino != file.inode) return {};
  if (fd >= 0) return build_id_of(fd);
  return build_id_of(
      guest::ThreadFd(thread, thread.syscall(SYS_open, file.name.c_str(), O_RDONLY | O_CLOEXEC)).get());
}

}  // namespace

void report_fork(const Task& parent, const Task& child) { report_task(parent, PERF_RECORD_FORK, child); }

void report_exit(const Task& task) { report_task(task, PERF_RECORD_EXIT, task); }

void report_name(const LockedCaller& locked, bool by_exec) {
  std::array<char, 17> name{};
  sys::call(SYS_prctl, PR_GET_NAME, name.data());
  report(locked.own, [&](const perf_event_attr& attr, const perf::Origin& origin) {
    return attr.comm ? perf::name_record(attr, origin, name.data(), by_exec) : perf::Record{};
  });
}

void report_mapping(const LockedCaller& locked, const guest::MappingChange& change) {
  std::optional<perf::MappedFile> file;
  std::vector<uint8_t> build_id;
  report(locked.own, [&](const perf_event_attr& attr, const perf::Origin& origin) {
    const bool wanted = (change.protection & PROT_EXEC) != 0 ? attr.mmap || attr.mmap2 : attr.mmap_data;
    if (!wanted) return perf::Record{};
    if (!file) file = describe(locked.thread, change);
    if (attr.build_id && build_id.empty()) build_id = build_id_for(locked.thread, change.fd, *file);
    return perf::mapping_record(attr, origin, *file, build_id);
  });
}

}  // namespace skidless::serve
