// Records the calls that change the guest's mappings. They arrive as the runtime makes them, with the
// addresses that it has chosen.
#include <elf.h>
#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/sysmacros.h>

#include <cstring>

#include "common/abi/syscalls.h"
#include "runtime/guest/files.h"
#include "runtime/guest/memory/partial_effects.h"
#include "runtime/tools/record/epochs.h"
#include "runtime/tools/record/mapped_files.h"
#include "runtime/tools/record/syscalls.h"
#include "runtime/tools/snapshot/holes.h"

namespace skidless::record {
namespace {

using guest::Syscall;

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

// The kernel keeps advice with the mapping.
void move_advice(guest::RangeMap<std::monostate>& advised, const guest::MovedArea& moved, bool keeps_old) {
  const auto& [from, to, area] = moved;
  const bool has_grown = to.size() > from.size();
  const auto entries = advised.within(has_grown ? GuestRange::sized(from.start, kPageSize) : from);
  if (!keeps_old) advised.erase(from);
  advised.erase(to);
  for (const auto& [range, value] : entries)
    advised.set(has_grown ? to : GuestRange::sized(to.start + (range.start - from.start), range.size()), {});
}

class MappingSyscall {
 public:
  MappingSyscall(Recording& recording, Context& context, Syscall& call)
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

 private:
  bool perform() {
    recording_.kernel.perform(*context_.thread, call_);
    return !sys::failed(call_.result);
  }
  guest::Areas& areas() const { return context_.thread->machine.space.areas(); }
  void forget(GuestRange range);
  void move(const guest::MovedArea& moved, bool keeps_old);
  GuestRange perform_advice(GuestRange range);
  void add_live_view(const Views::Addition& view, uint32_t protection);
  void map_for_uring(FileId file);
  void add_file(trace::Map map, const struct stat& status);
  void store(trace::Map& map, Object& object, const struct stat& status);
  void store_pieces(const trace::Map& map, FileId id, const std::vector<GuestRange>& holes);

  Recording& recording_;
  Journal& journal_;
  Views& views_;
  Context& context_;
  Syscall& call_;
};

void MappingSyscall::forget(GuestRange range) {
  views_.forget(range);
  recording_.urings.forget(range);
  recording_.not_inherited.erase(range);
  recording_.wiped_on_fork.erase(range);
}

// The views are reviewed once the address space knows of the mapping. Its contents follow then.
void MappingSyscall::add_live_view(const Views::Addition& view, uint32_t protection) {
  views_.add(view);
  journal_.add(trace::Map{view.range, protection});
}

void MappingSyscall::store(trace::Map& map, Object& object, const struct stat& status) {
  RunState& run = recording_.run;
  FileUses uses(run, context_.key);
  if (const auto stored = Objects(run, context_.key).stored_copy(object, status)) {
    map.file = *stored;
    return uses.note(object.id, *stored);
  }
  const auto fd = static_cast<int>(call_.args[4]);
  const auto size = static_cast<uint64_t>(status.st_size);
  // A debugger needs all of a program.
  const bool whole = size <= kAlwaysWhole || map.range.size() >= size / 4 || is_elf(fd);
  const uint64_t from = whole ? 0 : std::exchange(map.offset, 0);
  const auto stored =
      whole ? journal_.store_whole_file(fd, status) : journal_.store_file(fd, from, map.range.size());
  if (!stored) return journal_.fail(stored.error());
  map.file = *stored;
  uses.note(object.id, *stored);
  if (whole) Objects(run, context_.key).note_stored(object, status, *stored);
}

void MappingSyscall::store_pieces(const trace::Map& map, FileId id, const std::vector<GuestRange>& holes) {
  FileUses uses(recording_.run, context_.key);
  for (const GuestRange range : snapshot::without(map.range, holes)) {
    const auto stored = journal_.store_file(static_cast<int>(call_.args[4]),
                                            map.offset + (range.start - map.range.start), range.size());
    if (!stored) return journal_.fail(stored.error());
    uses.note(id, *stored);
    journal_.add(trace::Map{.range = range,
                            .protection = map.protection,
                            .backing = trace::Backing::File,
                            .file = *stored,
                            .path = map.path});
  }
}

void MappingSyscall::add_file(trace::Map map, const struct stat& status) {
  const bool is_shared = (call_.args[3] & MAP_TYPE) != MAP_PRIVATE;
  const auto fd = static_cast<int>(call_.args[4]);
  Object& object = views_.add({.range = map.range,
                               .id = id_of(status),
                               .offset = map.offset,
                               .is_shared = is_shared,
                               .makes_live = is_shared && (map.protection & PROT_WRITE) != 0,
                               .is_in_memory = is_shared && is_in_memory(fd),
                               .fd = fd});
  if (is_shared && !std::exchange(object.outside_was_searched, true) &&
      has_outside_writer(recording_.run, fd, status)) {
    warn_of_outside_writer(*context_.thread, map.range.start);
    object.tracking = Object::Tracking::Opaque;
    views_.note_writer(object, true);
  }
  const std::string path = guest::path_of(*context_.thread, fd);
  map.path = path;
  const bool is_stored = !object.is_live && !journal_.has_failed();
  const auto holes =
      is_stored ? holes_worth_a_piece(fd, status, map.range, map.offset) : std::vector<GuestRange>();
  const bool in_pieces = !holes.empty() && !is_elf(fd);
  if (is_stored && !in_pieces) {
    map.backing = trace::Backing::File;
    store(map, object, status);
  }
  journal_.add(map);
  if (is_stored && in_pieces) store_pieces(map, object.id, holes);
}

void MappingSyscall::map_for_uring(FileId file) {
  const uint64_t offset = std::exchange(call_.args[5], 0);
  call_.args[3] = (call_.args[3] & ~uint64_t{MAP_TYPE}) | MAP_PRIVATE | MAP_ANONYMOUS;
  if (!perform()) return;
  const GuestRange range = pages(call_.result, call_.args[1]);
  forget(range);
  journal_.add(trace::Map{range, static_cast<uint32_t>(call_.args[2] & kAccess)});
  const long error = recording_.urings.mapped(file, static_cast<int>(call_.args[4]), offset, range);
  if (error == 0) return;
  sys::call(SYS_munmap, range.start, range.size());
  journal_.add(trace::Unmap{range});
  call_.result = error;
}

void MappingSyscall::map() {
  const uint64_t flags = call_.args[3];
  const auto fd = static_cast<int>(call_.args[4]);
  struct stat status {};
  const bool has_file = (flags & MAP_ANONYMOUS) == 0 && sys::call(SYS_fstat, fd, &status) == 0 &&
                        !(S_ISCHR(status.st_mode) && status.st_rdev == makedev(1, 5));  // /dev/zero
  if (has_file && recording_.urings.stands_in_for(id_of(status), call_.args[5]))
    return map_for_uring(id_of(status));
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
  } else if (has_file && fd == context_.thread->own_fds->get(guest::OwnFd::RunShm)) {
    add_live_view({range, {kRingDevice, call_.args[5]}, 0, true, true}, protection);
    recording_.not_inherited.set(range, {});
    if (!recording_.run.all_take_turns.exchange(true)) views_.add_news();
  } else if (has_file) {
    add_file({.range = range, .protection = protection, .offset = call_.args[5]}, status);
  } else if ((flags & MAP_TYPE) != MAP_PRIVATE) {
    add_live_view({range, {kAnonymousDevice, ++recording_.run.last_unique}, 0, true, true, true, true},
                  protection);
  } else {
    journal_.add(trace::Map{range, protection, (flags & MAP_GROWSDOWN) != 0});
  }
}

void MappingSyscall::unmap() {
  if (!perform()) return;
  const GuestRange range = pages(call_.args[0], call_.args[1]);
  forget(range);
  journal_.add(trace::Unmap{range});
}

void MappingSyscall::protect() {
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

void MappingSyscall::move(const guest::MovedArea& moved, bool keeps_old) {
  const auto& [from, to, area] = moved;
  move_advice(recording_.not_inherited, moved, keeps_old);
  move_advice(recording_.wiped_on_fork, moved, keeps_old);
  // Only a single mapping can grow, so that is the last piece.
  const auto target_of = [&](GuestRange part) {
    return GuestRange{
        moved.to.start + (part.start - moved.from.start),
        part.end >= moved.from.end ? moved.to.end : moved.to.start + (part.end - moved.from.start)};
  };
  const auto move_anonymous = [&](GuestRange part) {
    if (part.empty()) return;
    views_.forget(target_of(part));
    journal_.add(trace::Move{part, target_of(part), keeps_old});
  };
  GuestAddr done = from.start;
  for (Views::Addition view : views_.within(from.empty() ? GuestRange::sized(from.start, kPageSize) : from)) {
    const GuestRange part = view.range;
    move_anonymous({done, part.start});
    done = part.end;
    if (!keeps_old) journal_.add(trace::Unmap{part});
    // A stored file may lack the new part, so the view is watched from here on.
    view.range = target_of(part);
    view.makes_live = true;
    add_live_view(view, area.protection);
    if (keeps_old) {
      views_.distrust(part);
    } else if (part.start != view.range.start) {
      views_.forget(part);
    }
  }
  move_anonymous({done, from.end});
}

void MappingSyscall::remap() {
  const GuestRange from = pages(call_.args[0], call_.args[1]);
  const bool keeps_old = from.empty() || (call_.args[3] & MREMAP_DONTUNMAP) != 0;
  const bool succeeded = perform();
  const GuestRange cut_off{pages(call_.args[0], call_.args[2]).end, from.end};
  if (succeeded && !cut_off.empty()) {
    forget(cut_off);
    journal_.add(trace::Unmap{cut_off});
  }
  for (const guest::MovedArea& moved : guest::moved_areas(areas(), call_)) {
    if (moved.from != moved.to) move(moved, keeps_old);
  }
}

// Returns the part of `range` that the advice has reached. It goes past holes, which are its ENOMEM.
GuestRange MappingSyscall::perform_advice(GuestRange range) {
  if (perform() || call_.result == -ENOMEM) return range;
  if (range.start != range.start.page_down() || range.empty()) return {};
  return guest::longest_prefix(range, [&](GuestRange part) {
    const long result = sys::call(SYS_madvise, part.start, part.size(), call_.args[2]);
    return result == 0 || result == -ENOMEM;
  });
}

void MappingSyscall::advise() {
  // Advice that discards pages comes as the runtime's own call, which has not been held to the table.
  if (refuse_if_unrecordable(*context_.thread, call_)) return;
  const GuestRange asked = pages(call_.args[0], call_.args[1]);
  switch (static_cast<int>(call_.args[2])) {
    case abi::kMadvGuardInstall:
      if (!views_.within(asked).empty()) {
        context_.thread->machine.refuse("a guard page in a file or in shared memory",
                                        "a recording must be able to read all of that");
        call_.result = -EINVAL;
        return;
      }
      [[fallthrough]];
    case MADV_FREE:
    case MADV_DONTNEED:
    case MADV_DONTNEED_LOCKED: {
      const GuestRange range = perform_advice(asked);
      // Whether the kernel takes such pages would depend on its mood.
      if (static_cast<int>(call_.args[2]) == MADV_FREE)
        sys::call(SYS_madvise, range.start, range.size(), MADV_DONTNEED);
      if (!range.empty()) journal_.add(trace::Discard{range});
      return views_.distrust_private(range);
    }
    case MADV_REMOVE: return views_.note_removal(perform_advice(asked));
    case MADV_DONTFORK: return recording_.not_inherited.set(perform_advice(asked), {});
    case MADV_DOFORK: return recording_.not_inherited.erase(perform_advice(asked));
    case MADV_WIPEONFORK: return recording_.wiped_on_fork.set(perform_advice(asked), {});
    case MADV_KEEPONFORK: return recording_.wiped_on_fork.erase(perform_advice(asked));
    default: perform();
  }
}

void MappingSyscall::attach_segment() {
  shmid_ds segment{};
  if (!perform()) return;
  sys::call(SYS_shmctl, call_.args[0], IPC_STAT, &segment);
  const GuestRange range = pages(call_.result, segment.shm_segsz);
  const uint64_t flags = call_.args[2];
  forget(range);
  add_live_view(
      {range, {kSegmentDevice, call_.args[0] & UINT32_MAX}, 0, true, true, false, true},
      PROT_READ | ((flags & SHM_RDONLY) == 0 ? PROT_WRITE : 0) | ((flags & SHM_EXEC) != 0 ? PROT_EXEC : 0));
}

}  // namespace

bool perform_mapping_syscall(Recording& recording, Context& context, Syscall& call) {
  MappingSyscall mapping(recording, context, call);
  switch (call.number) {
    case SYS_mmap: mapping.map(); break;
    case SYS_munmap: mapping.unmap(); break;
    case SYS_mprotect:
    case SYS_pkey_mprotect: mapping.protect(); break;
    case SYS_mremap: mapping.remap(); break;
    case SYS_madvise: mapping.advise(); break;
    case SYS_shmat: mapping.attach_segment(); break;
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
