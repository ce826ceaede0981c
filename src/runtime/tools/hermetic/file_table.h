// Device numbers, inode numbers and times of files as the guest sees them. Numbers are given out in
// the order in which the run meets the files. A file keeps its real times until the run changes it.
#pragma once

#include <sys/stat.h>

#include <array>

#include "runtime/tools/hermetic/time.h"

namespace skidless::hermetic {

class FileTable {
 public:
  // Returns once no file that was written earlier can have a time that seems later.
  void start();

  // For a real time in whole seconds.
  bool is_during_run(time_t time) const { return time >= static_cast<time_t>(real_start_ / kSecond); }

  void virtualize(struct stat& file);
  dev_t shown_device(dev_t device);
  dev_t real_device(dev_t shown) const {
    return shown - 1 < devices_.size() ? devices_[shown - 1] - 1 : shown;
  }
  uint64_t shown_inode(dev_t device, ino_t inode);

  void note_written(const struct stat& file, Nanos date);
  // Otherwise its time of access, which every run moves, is shown as its time of change.
  void note_times_set(const struct stat& file, Nanos date);
  void note_status_changed(const struct stat& file, Nanos date);
  // The kernel may now give the inode's number to another file, or may not.
  void note_deleted(const struct stat& file);
  void note_directories_changed(Nanos date) { directories_changed_ = date; }

  // Whether the caller of skidless handed it in, so that another program may be at its other end.
  void note_inherited(const struct stat& file);
  bool is_inherited(const struct stat& file);

 private:
  static constexpr size_t kPlaces = 1 << 21;

  struct Entry {
    ino_t inode;
    Nanos written;  // 0 if the run has not
    Nanos status_changed;
    uint32_t device;  // the kernel's numbers fit
    uint32_t number : 29;
    bool is_deleted : 1;
    bool is_inherited : 1;
    bool has_set_times : 1;
  };

  // The empty place where it belongs, if it is not there.
  Entry& place_of(dev_t device, ino_t inode);
  // Null if the table is full.
  Entry* entry_for(dev_t device, ino_t inode, bool has_links);

  Nanos real_start_;
  Nanos directories_changed_;
  uint32_t last_number_;
  size_t used_;
  std::array<dev_t, 256> devices_;
  std::array<Entry, kPlaces> entries_;
};

}  // namespace skidless::hermetic
