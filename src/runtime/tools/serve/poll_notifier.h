// The descriptor of a served event, which the kernel can wait on, and any process of the run can make
// readable without holding it. That needs no perf_event_open in the kernel, which containers often forbid.
//
// The run has one eventfd, which all of its processes inherit. An event's descriptor is an epoll
// instance that watches it, edge-triggered. So a write to it makes every event readable until that is
// cleared, and whoever waits must check the event's real state. Nothing here has a name, or belongs to a
// namespace.
#pragma once

#include <cstdint>
#include <optional>

#include "runtime/guest/thread.h"

namespace skidless::serve::poll_notifier {

// A file status flag, which tells these descriptors from the guest's own epoll instances.
extern const int kMark;

// For the run's first thread. False if no descriptor is free.
bool create_eventfd(guest::Thread& thread);
void notify(const guest::Thread& thread);

// A descriptor or an error.
long open(const guest::Thread& thread, uint64_t event_id, bool close_on_exec);
bool may_be_one(int fd);
// These need the shared lock, since they take a notification that another thread may be waiting for.
std::optional<uint64_t> event_id_of(const guest::Thread& thread, int fd);
void clear(int fd);

}  // namespace skidless::serve::poll_notifier
