#include "runtime/tools/record/objects.h"

namespace skidless::record {
namespace {

constexpr size_t kWays = 16;

std::span<Object> places_for(RunState& run, FileId id) {
  const std::span<Object> all = run.objects();
  // Files made together have neighbouring inodes, and so share a page of the table.
  return all.subspan((id.inode * 2 + id.device * 0x9e37'79b9) % (all.size() - kWays), kWays);
}

Object::Stamp stamp_of(const struct stat& status) {
  const auto nanoseconds = [](timespec time) -> uint64_t {
    return time.tv_sec * 1'000'000'000ULL + time.tv_nsec;
  };
  return {static_cast<uint64_t>(status.st_size), nanoseconds(status.st_mtim), nanoseconds(status.st_ctim)};
}

}  // namespace

Object* find_object(RunState& run, FileId id) {
  const std::span<Object> places = places_for(run, id);
  const auto found = std::ranges::find(places, id, &Object::id);
  return found != places.end() ? &*found : nullptr;
}

Object* Objects::hold(FileId id) {
  Object* object = find_object(run_, id);
  if (object == nullptr) {
    const auto worth = [](const Object& each) { return std::pair(each.mappers != 0, each.is_stored.load()); };
    object = &*std::ranges::min_element(places_for(run_, id), {}, worth);
    if (object->mappers != 0) return nullptr;
    object->is_stored = object->outside_was_searched = false;
    object->id = id;
  }
  object->mappers++;
  reconsider(*object);
  return object;
}

void Objects::release(Object& object) {
  if (--object.mappers != 0) return;
  if (object.has_stranger) object.outside_was_searched = false;
  object.is_live = object.has_stranger = object.is_contended = false;
  object.tracking = Object::Tracking::Compared;
  object.stamps = 0;
}

void Objects::make_live(Object& object, bool by_a_stranger) {
  object.is_stored = false;
  if (object.mappers == 0) return;
  object.is_live = true;
  if (by_a_stranger) object.has_stranger = true;
  reconsider(object);
}

void Objects::calm(Object& object) {
  if (object.mappers == 1 && !object.has_stranger) object.is_contended = false;
}

void Objects::reconsider(Object& object) {
  if (object.is_live && (object.mappers > 1 || object.has_stranger) && !object.is_contended.exchange(true))
    has_news_ = true;
}

std::optional<trace::FileHash> Objects::stored_copy(const Object& object, const struct stat& status) const {
  return object.is_stored && object.stamp == stamp_of(status) ? std::optional(object.stored) : std::nullopt;
}

void Objects::note_stored(Object& object, const struct stat& status, const trace::FileHash& hash) {
  object.stamp = stamp_of(status);
  object.stored = hash;
  object.is_stored = !object.is_live;
}

}  // namespace skidless::record
