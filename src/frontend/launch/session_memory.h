#pragma once

#include <fcntl.h>
#include <sys/mman.h>

#include "base/fd.h"
#include "base/mapping.h"

namespace skidless::launch {

// The memory that the processes of a recording or a replay share. It starts with a `Session`.
template <typename Session>
class SessionMemory {
 public:
  static Result<SessionMemory> create(uint64_t size) {
    Fd fd(sys::call(SYS_memfd_create, "skidless-trace", MFD_CLOEXEC));
    if (const long error = fd ? sys::call(SYS_ftruncate, fd.get(), size) : fd.get(); error < 0) {
      return Error{.what = "cannot make the shared memory for the trace",
                   .cause = describe_errno(error),
                   .remedy = "allow memfd_create, and files of at least 1 MiB (ulimit -f)"};
    }
    auto mapping = Mapping::shared(fd.get(), 0, sizeof(Session));
    if (!mapping) return mapping.error();
    return SessionMemory(std::move(fd), std::move(*mapping));
  }

  int fd() const { return fd_.get(); }
  Session& operator*() const { return *operator->(); }
  Session* operator->() const { return reinterpret_cast<Session*>(mapping_.data()); }

 private:
  SessionMemory(Fd fd, Mapping mapping) : fd_(std::move(fd)), mapping_(std::move(mapping)) {}

  Fd fd_;
  Mapping mapping_;
};

}  // namespace skidless::launch
