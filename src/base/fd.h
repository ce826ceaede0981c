#pragma once

#include <utility>

#include "base/sys.h"

namespace skidless {

// The one owner of a descriptor.
class Fd {
 public:
  Fd() = default;
  // Takes a system call's result as it is: a negative one makes an empty Fd.
  explicit Fd(long fd) : fd_(static_cast<int>(fd)) {}
  Fd(Fd&& other) noexcept : fd_(other.release()) {}
  Fd& operator=(Fd other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Fd() {
    if (fd_ >= 0) sys::call(SYS_close, fd_);
  }

  explicit operator bool() const { return fd_ >= 0; }
  int get() const { return fd_; }
  int release() { return std::exchange(fd_, -1); }

 private:
  int fd_ = -1;
};

}  // namespace skidless
