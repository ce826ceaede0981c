#include "runtime/tools/replay/memory.h"

#include <fmt/core.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/lifted_limit.h"
#include "common/trace/file_store.h"
#include "runtime/engine/guest_memory.h"

namespace skidless::replay {
namespace {

using guest::Syscall;

constexpr int kAccess = PROT_READ | PROT_WRITE | PROT_EXEC;
constexpr int kAnonymous = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
using guest::layout::kEverywhere;

Error cannot(std::string_view verb, GuestRange range, long error) {
  return {
      .what = "cannot give the program its recorded memory",
      .cause = fmt::format("cannot {} {:#x}-{:#x}: {}", verb, range.start.raw, range.end.raw,
                           describe_errno(error)),
      .remedy = "raise the memory limits (ulimit -v, vm.max_map_count), and check `skidless trace verify`"};
}

Result<> checked(std::string_view verb, GuestRange range, long result) {
  return sys::failed(result) ? cannot(verb, range, result) : Result<>();
}

Fd new_object_file(uint64_t size) {
  Fd file(sys::call(SYS_memfd_create, "skidless-shared", MFD_CLOEXEC));
  const LiftedLimit lifted(RLIMIT_FSIZE);
  const long error = file ? sys::call(SYS_ftruncate, file.get(), size) : 0;
  return error < 0 ? Fd(error) : std::move(file);
}

long copy_data(int from, int to) {
  for (long start = 0; (start = sys::call(SYS_lseek, from, start, SEEK_DATA)) >= 0;) {
    const long end = sys::call(SYS_lseek, from, start, SEEK_HOLE);
    sys::call(SYS_lseek, to, start, SEEK_SET);
    while (start < end) {
      if (const long sent = sys::call(SYS_sendfile, to, from, &start, end - start); sent <= 0)
        return sent < 0 ? sent : -EIO;
    }
  }
  return 0;
}

}  // namespace

template <typename Change>
Result<> Memory::with_write_access(GuestRange range, Change change) {
  for (GuestAddr at = range.start; at < range.end;) {
    const auto area = space_.areas().find(at);
    if (!area) {
      const GuestRange grown{at, std::min(at.page_down() + kPageSize, range.end)};
      if (!guest::layout::can_grow_to(at) || !change(grown)) return cannot("write to", range, EFAULT);
      at = grown.end;
      continue;
    }
    const GuestRange part = area->range.clipped_to(range);
    const GuestRange pages{part.start.page_down(), part.end.page_up()};
    const int protection = space_.host_protection(area->value.protection);
    const bool is_locked = (protection & PROT_WRITE) == 0;
    if (is_locked) sys::call(SYS_mprotect, pages.start, pages.size(), PROT_READ | PROT_WRITE);
    const bool changed = change(part);
    if (is_locked) sys::call(SYS_mprotect, pages.start, pages.size(), protection);
    if (is_locked) space_.cache().invalidate(pages);
    if (!changed) return cannot("write to", range, EFAULT);
    at = part.end;
  }
  return {};
}

Result<> Memory::apply(guest::Thread& /*thread*/, const trace::Write& write) {
  return with_write_access(GuestRange::sized(write.address, write.bytes.size()), [&](GuestRange part) {
    return engine::write_guest(part.start, &write.bytes[part.start - write.address], part.size());
  });
}

Result<> Memory::apply(guest::Thread& /*thread*/, const trace::Zero& zero) {
  return with_write_access(zero.range, [&](GuestRange part) {
    return sys::call(SYS_madvise, part.start, part.size(), MADV_REMOVE) == 0 ||
           sys::call(SYS_madvise, part.start, part.size(), MADV_DONTNEED) == 0;
  });
}

Result<int> Memory::file_for(const trace::Map& map, std::shared_ptr<Object>& object) {
  if (map.backing == trace::Backing::Anonymous) return -1;
  if (map.backing == trace::Backing::File) {
    if (last_hash_ == map.file) return last_file_.get();
    auto file = trace::open_stored_file(directory_, map.file);
    if (!file) return file.error();
    last_hash_ = map.file;
    last_file_ = std::move(*file);
    return last_file_.get();
  }
  object = objects_[map.object].lock();
  if (!object) {
    std::erase_if(objects_, [](const auto& entry) { return entry.second.expired(); });
    objects_[map.object] = object = std::make_shared<Object>(Object{map.object, new_object_file(0)});
  }
  object->size = std::max(object->size, map.offset + map.range.size());
  const LiftedLimit lifted(RLIMIT_FSIZE);
  const long error =
      object->file ? sys::call(SYS_ftruncate, object->file.get(), object->size) : object->file.get();
  if (error < 0) return cannot("make shared memory for", map.range, error);
  return object->file.get();
}

Result<> Memory::apply(guest::Thread& thread, const trace::Map& map) {
  std::shared_ptr<Object> object;
  const auto fd = file_for(map, object);
  if (!fd) return fd.error();
  int flags = object ? MAP_SHARED : MAP_PRIVATE | MAP_NORESERVE;
  if (*fd < 0) flags = kAnonymous | (map.grows_down ? MAP_GROWSDOWN : 0);
  aliases_.erase(map.range);
  if (object) aliases_.set(map.range, {object, map.offset - map.range.start.raw});
  return checked(
      "map", map.range,
      space_.map(thread, {map.range.start, map.range.size(), static_cast<int>(map.protection & kAccess),
                          flags | MAP_FIXED, *fd, *fd < 0 ? 0 : map.offset, map.path}));
}

Result<> Memory::apply(guest::Thread& thread, const trace::Unmap& unmap) {
  aliases_.erase(unmap.range);
  return checked("unmap", unmap.range, space_.unmap(thread, unmap.range.start, unmap.range.size()));
}

Result<> Memory::apply(guest::Thread& thread, const trace::Protect& protect) {
  const sys::Args args{protect.range.start.raw, protect.range.size(), protect.protection & kAccess};
  return checked("protect", protect.range,
                 space_.protect(thread, {SYS_mprotect, args, Syscall::Origin::Runtime}));
}

Result<> Memory::apply(guest::Thread& thread, const trace::Move& move) {
  const auto area = space_.areas().find(move.from.start);
  if (!area || area->range.end < std::min(move.from.end, move.from.start + move.to.size()))
    return cannot("move", move.from, EFAULT);
  // Shrinking in place would unmap the end, whoever's that is.
  const uint64_t size = std::min(move.from.size(), move.to.size());
  if (const GuestRange end{move.from.start + size, move.from.end}; !end.empty())
    space_.unmap(thread, end.start, end.size());
  const uint64_t flags = move.from.start == move.to.start
                             ? 0
                             : MREMAP_MAYMOVE | MREMAP_FIXED | (move.keeps_old ? MREMAP_DONTUNMAP : 0);
  aliases_.erase(move.to);
  const sys::Args args{move.from.start.raw, size, move.to.size(), flags, move.to.start.raw};
  if (!sys::failed(space_.remap(thread, {SYS_mremap, args, Syscall::Origin::Runtime}))) return {};
  return move_by_copying(thread, {GuestRange::sized(move.from.start, size), move.to, move.keeps_old},
                         area->value.protection);
}

// The kernel moves only what is one mapping to it, and it may have merged fewer than it did then.
Result<> Memory::move_by_copying(guest::Thread& thread, const trace::Move& move, int protection) {
  if (move.from.start == move.to.start)
    return apply(thread, trace::Map{{move.from.end, move.to.end}, static_cast<uint32_t>(protection)});
  Result<> done = apply(thread, trace::Map{move.to, PROT_READ | PROT_WRITE});
  const auto copy = [&](GuestRange part) {
    return engine::write_guest(move.to.start + (part.start - move.from.start),
                               reinterpret_cast<const void*>(part.start.raw), part.size());
  };
  if (done) done = with_write_access(move.from, copy);
  if (done) done = apply(thread, trace::Protect{move.to, static_cast<uint32_t>(protection)});
  if (!done) return done;
  return move.keeps_old ? apply(thread, trace::Discard{move.from}) : apply(thread, trace::Unmap{move.from});
}

Result<> Memory::apply(guest::Thread& thread, const trace::Discard& discard) {
  const sys::Args args{discard.range.start.raw, discard.range.size(), MADV_DONTNEED};
  if (discard.range.empty()) return {};
  const long result = space_.advise(thread, {SYS_madvise, args, Syscall::Origin::Runtime});
  // The range may have had holes.
  return result == -ENOMEM ? Result<>() : checked("clear", discard.range, result);
}

Result<Memory::Copies> Memory::copy_objects() const {
  Copies copies;
  for (const auto& [number, weak] : objects_) {
    const auto object = weak.lock();
    if (!object) continue;
    const Fd& copy = copies[number] = new_object_file(object->size);
    if (const long error = copy ? copy_data(object->file.get(), copy.get()) : copy.get(); error < 0)
      return cannot("copy the shared memory in", kEverywhere, error);
  }
  return copies;
}

Result<> Memory::adopt(Copies&& copies) {
  for (auto& [number, copy] : copies) objects_[number].lock()->file = std::move(copy);
  for (const auto& [range, alias] : aliases_.within(kEverywhere)) {
    for (const guest::Areas::Entry& area : space_.areas().within(range)) {
      const long result = sys::call(SYS_mmap, area.range.start, area.range.size(),
                                    space_.host_protection(area.value.protection), MAP_SHARED | MAP_FIXED,
                                    alias.object->file.get(), area.range.start + alias.bias);
      if (sys::failed(result)) return cannot("map", area.range, result);
    }
  }
  return {};
}

}  // namespace skidless::replay
