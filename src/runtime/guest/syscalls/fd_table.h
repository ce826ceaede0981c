// What a tool knows of each descriptor, and how that follows the kernel's descriptor table.
#pragma once

#include <fcntl.h>

#include <memory>
#include <vector>

#include "runtime/guest/driver.h"
#include "runtime/guest/syscalls/arguments.h"
#include "runtime/guest/thread.h"

namespace skidless::guest {

// Makes a call with `perform`, and has `table` follow it. That is an FdTable, or a tool's own with the same
// `unshare`, `close` and `duplicate`.
long follow(auto&& table, const DescriptorChange& change, const auto& perform) {
  // The entries go first: once the kernel has closed a number, another thread can be given it.
  if (change.closes()) {
    if (change.unshares) table.unshare();
    table.close(change.first_closed, change.last_closed);
    return perform();
  }
  const long result = perform();
  if (sys::failed(result)) return result;
  if (change.unshares) table.unshare();
  if (change.duplicated && result != *change.duplicated)
    table.duplicate(*change.duplicated, static_cast<int>(result));
  return result;
}

// For Tool::image_started. The runtime may have taken the number of one that did not.
inline bool survived_exec(const Thread& thread, int fd) {
  return !thread.own_fds->contains(fd) && sys::call(SYS_fcntl, fd, F_GETFD) >= 0;
}

// A thread's table of values, in the memory of its process, so an exec empties it. A value is false if there
// is none. It has no lock: use, copy and drop it only while the tool lets no other thread run.
template <typename Value>
class FdTable {
 public:
  Value get(uint32_t fd) const { return fd < size() ? shared_->values[fd] : Value{}; }
  void set(uint32_t fd, Value value) {
    if (fd >= size() && value) shared_->values.resize(fd + 1);
    if (fd < size()) shared_->values[fd] = std::move(value);
  }
  size_t size() const { return shared_->values.size(); }
  // Another address space has had the same descriptors, and its calls are not followed here.
  bool may_be_stale() const { return shared_->may_be_stale; }

  FdTable for_child(const CloneRequest& request) {
    shared_->may_be_stale |= request.has(CLONE_FILES) && !request.has(CLONE_VM);
    FdTable child = *this;
    if (!request.has(CLONE_FILES)) child.unshare();
    return child;
  }
  void unshare() { shared_ = std::make_shared<Shared>(*shared_); }
  void close(uint32_t first, uint32_t last) {
    for (size_t fd = first; fd <= last && fd < size(); fd++) shared_->values[fd] = {};
  }
  void duplicate(int original, int copy) { set(copy, get(original)); }

 private:
  struct Shared {
    std::vector<Value> values;
    bool may_be_stale = false;
  };

  std::shared_ptr<Shared> shared_ = std::make_shared<Shared>();
};

}  // namespace skidless::guest
