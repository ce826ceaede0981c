#include "tools/record/mappings.h"

#include <elf.h>
#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/sysmacros.h>

#include <cstring>

#include "abi/call_policy.h"
#include "guest/files.h"
#include "tools/record/outside_writers.h"
#include "trace/file_store.h"

namespace skidless::record {
namespace {

using guest::Call;

constexpr uint32_t kAccess = PROT_READ | PROT_WRITE | PROT_EXEC;
// Of a larger file, a small window is stored by itself.
constexpr uint64_t kAlwaysWhole = 16 * kMiB;

GuestRange pages(uint64_t address, uint64_t size) {
  return GuestRange::sized({address}, align_up(size, kPageSize));
}

bool is_elf(int fd) {
  std::array<char, SELFMAG> magic{};
  sys::call(SYS_pread64, fd, magic.data(), magic.size(), 0);
  return std::memcmp(magic.data(), ELFMAG, SELFMAG) == 0;
}

class MappingCall {
 public:
  MappingCall(Recording& recording, Context& context, Call& call)
      : recording_(recording),
        journal_(recording.journal),
        views_(recording.views),
        context_(context),
        call_(call) {}

  void map();
  void unmap();
  void protect();
  void remap();
  void advise();
  void attach_segment();
  void detach_segment();

 private:
  bool perform() {
    recording_.kernel.perform(*context_.thread, call_);
    return !sys::failed(call_.result);
  }
  guest::Areas& areas() const { return context_.thread->machine.space.areas(); }
  void forget(GuestRange range);
  void add_live_view(const Views::Addition& view, uint32_t protection);
  void add_file(trace::Map map, const struct stat& status);
  void store(trace::Map& map, Object& object, const struct stat& status);

  Recording& recording_;
  Journal& journal_;
  Views& views_;
  Context& context_;
  Call& call_;
};

void MappingCall::forget(GuestRange range) {
  views_.forget(range);
  recording_.not_inherited.erase(range);
  recording_.wiped_on_fork.erase(range);
}

// The views are reviewed once the address space knows of the mapping. Its contents follow then.
void MappingCall::add_live_view(const Views::Addition& view, uint32_t protection) {
  views_.add(view);
  journal_.add(trace::Map{view.range, protection});
}

void MappingCall::store(trace::Map& map, Object& object, const struct stat& status) {
  RunState& run = recording_.run;
  if (const auto stored = Objects(run, context_.key).stored_copy(object, status)) {
    map.file = *stored;
    return;
  }
  const auto fd = static_cast<int>(call_.args[4]);
  const auto size = static_cast<uint64_t>(status.st_size);
  // A debugger needs all of a program.
  const bool whole = size <= kAlwaysWhole || map.range.size() >= size / 4 || is_elf(fd);
  const uint64_t from = whole ? 0 : std::exchange(map.offset, 0);
  const auto stored =
      trace::store_file(journal_.folder(), fd, from, whole ? size : map.range.size(), ++run.last_unique);
  if (!stored) return journal_.fail(stored.error());
  map.file = *stored;
  if (whole) Objects(run, context_.key).note_stored(object, status, *stored);
}

void MappingCall::add_file(trace::Map map, const struct stat& status) {
  const bool is_shared = (call_.args[3] & MAP_TYPE) != MAP_PRIVATE;
  Object& object = views_.add({.range = map.range,
                               .id = id_of(status),
                               .offset = map.offset,
                               .is_shared = is_shared,
                               .makes_live = is_shared && (map.protection & PROT_WRITE) != 0});
  const auto fd = static_cast<int>(call_.args[4]);
  if (is_shared && !std::exchange(object.outside_was_searched, true) &&
      has_outside_writer(recording_.run, fd, status)) {
    warn_of_outside_writer(*context_.thread, map.range.start);
    views_.note_writer(object, true);
  }
  const std::string path = guest::path_of(*context_.thread, fd);
  map.path = path;
  if (!object.is_live && !journal_.has_failed()) {
    map.backing = trace::Backing::File;
    store(map, object, status);
  }
  journal_.add(map);
}

void MappingCall::map() {
  const uint64_t flags = call_.args[3];
  const auto fd = static_cast<int>(call_.args[4]);
  struct stat status {};
  const bool has_file = (flags & MAP_ANONYMOUS) == 0 && sys::call(SYS_fstat, fd, &status) == 0 &&
                        !(S_ISCHR(status.st_mode) && status.st_rdev == makedev(1, 5));  // /dev/zero
  if (!perform()) return;
  const GuestRange range = pages(call_.result, call_.args[1]);
  const uint32_t protection = call_.args[2] & kAccess;
  forget(range);
  if (has_file && !S_ISREG(status.st_mode)) {
    sys::call(SYS_munmap, range.start, range.size());
    journal_.add(trace::Unmap{range});
    context_.thread->machine.refuse(fmt::format("a mapping of {}", guest::path_of(*context_.thread, fd)),
                                    "a device changes its memory where no recording can see it");
    call_.result = -ENODEV;
  } else if (has_file && fd == context_.thread->own_fds->get(guest::OwnFd::Ledger)) {
    add_live_view({range, {kRingDevice, call_.args[5]}, 0, true, true}, protection);
    recording_.not_inherited.set(range, {});
    if (!recording_.run.all_take_turns.exchange(true)) views_.add_news();
  } else if (has_file) {
    add_file({.range = range, .protection = protection, .offset = call_.args[5]}, status);
  } else if ((flags & MAP_TYPE) != MAP_PRIVATE) {
    add_live_view({range, {kAnonymousDevice, ++recording_.run.last_unique}, 0, true, true, true}, protection);
  } else {
    journal_.add(trace::Map{range, protection, (flags & MAP_GROWSDOWN) != 0});
  }
}

void MappingCall::unmap() {
  if (!perform()) return;
  const GuestRange range = pages(call_.args[0], call_.args[1]);
  forget(range);
  journal_.add(trace::Unmap{range});
}

void MappingCall::protect() {
  GuestRange range = pages(call_.args[0], call_.args[1]);
  if (!perform() || range.empty()) return;
  const uint64_t protection = call_.args[2];
  if (const auto first = areas().find(range.start); first && (protection & PROT_GROWSDOWN) != 0)
    range.start = first->range.start;
  journal_.add(trace::Protect{range, static_cast<uint32_t>(protection & kAccess)});
  if ((protection & PROT_WRITE) != 0) views_.make_writable(range);
  if (!views_.any_watched() || protection == PROT_NONE) return;
  for (const guest::Areas::Entry& area : areas().within(range)) {
    if (area.value.protection == PROT_NONE) views_.distrust(area.range);
  }
}

void MappingCall::remap() {
  const GuestRange from = pages(call_.args[0], call_.args[1]);
  auto view = views_.find(from.start);
  const auto area = areas().find(from.start);
  const bool keeps_old = from.empty() || (call_.args[3] & MREMAP_DONTUNMAP) != 0;
  if (!perform() || !area) return;
  const GuestRange to = pages(call_.result, call_.args[2]);
  if (!view) {
    forget(to);
    return journal_.add(trace::Move{from, to, keeps_old});
  }
  // A stored file may lack the new part, so the view is watched from here on.
  view->range = to;
  view->makes_live = true;
  if (!keeps_old) journal_.add(trace::Unmap{from});
  add_live_view(*view, area->value.protection);
  if (keeps_old) return;
  forget({from.start, std::min(from.end, std::max(from.start, to.start))});
  forget({std::max(from.start, std::min(from.end, to.end)), from.end});
}

void MappingCall::advise() {
  // Advice that discards pages comes as the runtime's own call, which has not been held to the table.
  if (const auto refusal = abi::refusal_of(call_.number, call_.args)) {
    call_.result = refusal->error;
    return;
  }
  // Whether the kernel takes such pages would depend on its mood.
  if (call_.args[2] == MADV_FREE) call_.args[2] = MADV_DONTNEED;
  const GuestRange range = pages(call_.args[0], call_.args[1]);
  if (!perform()) return;
  switch (call_.args[2]) {
    case MADV_DONTNEED:
    case MADV_DONTNEED_LOCKED: journal_.add(trace::Discard{range}); [[fallthrough]];
    case MADV_REMOVE: return views_.distrust(range);
    case MADV_DONTFORK: return recording_.not_inherited.set(range, {});
    case MADV_DOFORK: return recording_.not_inherited.erase(range);
    case MADV_WIPEONFORK: return recording_.wiped_on_fork.set(range, {});
    case MADV_KEEPONFORK: return recording_.wiped_on_fork.erase(range);
    default: return;
  }
}

void MappingCall::attach_segment() {
  shmid_ds segment{};
  if (!perform()) return;
  sys::call(SYS_shmctl, call_.args[0], IPC_STAT, &segment);
  const GuestRange range = pages(call_.result, segment.shm_segsz);
  const uint64_t flags = call_.args[2];
  forget(range);
  add_live_view(
      {range, {kSegmentDevice, call_.args[0] & UINT32_MAX}, 0, true, true},
      PROT_READ | ((flags & SHM_RDONLY) == 0 ? PROT_WRITE : 0) | ((flags & SHM_EXEC) != 0 ? PROT_EXEC : 0));
}

void MappingCall::detach_segment() {
  const auto view = views_.find({call_.args[0]});
  if (!perform() || !view) return;
  forget(view->range);
  journal_.add(trace::Unmap{view->range});
}

}  // namespace

bool perform_mapping_call(Recording& recording, Context& context, Call& call) {
  MappingCall mapping(recording, context, call);
  switch (call.number) {
    case SYS_mmap: mapping.map(); break;
    case SYS_munmap: mapping.unmap(); break;
    case SYS_mprotect:
    case SYS_pkey_mprotect: mapping.protect(); break;
    case SYS_mremap: mapping.remap(); break;
    case SYS_madvise: mapping.advise(); break;
    case SYS_shmat: mapping.attach_segment(); break;
    case SYS_shmdt: mapping.detach_segment(); break;
    default: return false;
  }
  return true;
}

void record_fork_advice(Recording& recording) {
  using guest::layout::kEverywhere;
  for (const auto& entry : recording.wiped_on_fork.within(kEverywhere))
    recording.journal.add(trace::Discard{entry.range});
  for (const auto& entry : recording.not_inherited.within(kEverywhere)) {
    recording.views.forget(entry.range);
    recording.journal.add(trace::Unmap{entry.range});
  }
  recording.not_inherited = {};
}

}  // namespace skidless::record
