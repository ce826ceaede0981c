#include "runtime/tools/hermetic/file_table.h"

#include "base/sys.h"

namespace skidless::hermetic {
namespace {

constexpr uint32_t kFirstInode = 1000;

Nanos real_date(clockid_t clock) {
  timespec date{};
  sys::call(SYS_clock_gettime, clock, &date);
  return nanos_of(date).value_or(0);
}

}  // namespace

void FileTable::start() {
  real_start_ = real_date(CLOCK_REALTIME);
  directories_changed_ = kDateAtStart;
  last_number_ = kFirstInode;
  // Files get their times from the coarse clock.
  constexpr timespec kNap = timespec_of(kMillisecond / 2);
  constexpr int kMaxNaps = 100;
  for (int naps = 0; naps < kMaxNaps && real_date(CLOCK_REALTIME_COARSE) < real_start_; naps++)
    sys::call(SYS_nanosleep, &kNap, nullptr);
}

FileTable::Entry& FileTable::place_of(dev_t device, ino_t inode) {
  // Neighbouring inodes share a page of the table.
  constexpr uint64_t kGroup = 16;
  size_t at =
      (((inode / kGroup + (device << 32)) * 0x9e37'79b9'7f4a'7c15 >> 40) * kGroup + inode % kGroup) % kPlaces;
  while (entries_[at].number != 0 && (entries_[at].device != device || entries_[at].inode != inode))
    at = (at + 1) % kPlaces;
  return entries_[at];
}

FileTable::Entry* FileTable::entry_for(dev_t device, ino_t inode, bool has_links) {
  Entry& entry = place_of(device, inode);
  if (entry.number == 0) {
    if (used_ == kPlaces * 3 / 4) return nullptr;
    used_++;
  } else if (!entry.is_deleted || !has_links) {
    return &entry;
  }
  entry = {.inode = inode, .device = static_cast<uint32_t>(device), .number = ++last_number_};
  return &entry;
}

dev_t FileTable::shown_device(dev_t device) {
  for (size_t i = 0; i < devices_.size(); i++) {
    if (devices_[i] == 0) devices_[i] = device + 1;
    if (devices_[i] == device + 1) return i + 1;
  }
  return device;
}

uint64_t FileTable::shown_inode(dev_t device, ino_t inode) {
  const Entry* entry = entry_for(device, inode, true);
  return entry != nullptr ? entry->number : inode + kPlaces;
}

void FileTable::virtualize(struct stat& file) {
  const Entry* entry = entry_for(file.st_dev, file.st_ino, file.st_nlink != 0);
  const bool is_root = file.st_ino == 1;
  file.st_ino = entry != nullptr ? entry->number : file.st_ino + kPlaces;
  file.st_dev = shown_device(file.st_dev);

  // The root of /proc counts the host's processes.
  if (S_ISDIR(file.st_mode) && file.st_blocks == 0 && file.st_blksize == 1024 && is_root) file.st_nlink = 2;

  Nanos changed = S_ISDIR(file.st_mode) ? directories_changed_ : kDateAtStart;
  if (entry != nullptr && entry->written != 0) changed = entry->written;
  const bool is_stored = S_ISREG(file.st_mode) || S_ISDIR(file.st_mode) || S_ISLNK(file.st_mode);
  // /proc and /sys make their times up on first sight, and have no blocks.
  const bool is_made_up = !is_stored || (file.st_blocks == 0 && file.st_blksize <= 1024);
  if (entry == nullptr || !entry->has_set_times) file.st_atim = file.st_mtim;
  for (timespec* time : {&file.st_atim, &file.st_mtim, &file.st_ctim}) {
    if (is_made_up) {
      *time = timespec_of(kDateAtStart);
    } else if (nanos_of(*time).value_or(0) >= real_start_ && nanos_of(*time) <= real_date(CLOCK_REALTIME)) {
      *time = timespec_of(time == &file.st_ctim && entry != nullptr ? std::max(changed, entry->status_changed)
                                                                    : changed);
    }
  }
}

void FileTable::note_written(const struct stat& file, Nanos date) {
  if (Entry* entry = entry_for(file.st_dev, file.st_ino, file.st_nlink != 0)) entry->written = date;
}

void FileTable::note_times_set(const struct stat& file, Nanos date) {
  note_written(file, date);
  if (Entry& entry = place_of(file.st_dev, file.st_ino); entry.number != 0) entry.has_set_times = true;
}

void FileTable::note_status_changed(const struct stat& file, Nanos date) {
  if (Entry* entry = entry_for(file.st_dev, file.st_ino, file.st_nlink != 0)) entry->status_changed = date;
}

void FileTable::note_deleted(const struct stat& file) {
  if (Entry& entry = place_of(file.st_dev, file.st_ino); entry.number != 0) entry.is_deleted = true;
}

void FileTable::note_inherited(const struct stat& file) {
  Entry* entry = entry_for(file.st_dev, file.st_ino, true);
  if (entry == nullptr) return;
  entry->is_inherited = true;
  // How many descriptors the caller happens to leave open must not move the other numbers.
  if (entry->number == last_number_ && last_number_ > kFirstInode) {
    entry->number = used_;
    last_number_--;
  }
}

bool FileTable::is_inherited(const struct stat& file) {
  return place_of(file.st_dev, file.st_ino).is_inherited;
}

}  // namespace skidless::hermetic
