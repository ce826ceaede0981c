// Linux AIO. The recorder performs each request within io_submit, as the kernel does for buffered files, and
// keeps the completion for io_getevents.
#pragma once

#include <linux/aio_abi.h>

#include <deque>
#include <map>
#include <memory>

#include "runtime/tools/record/context.h"

namespace skidless::record {

struct Recording;

class Aio {
 public:
  explicit Aio(Recording& recording) : recording_(recording) {}

  long perform(Context& context, const guest::Syscall& call);
  // A forked child inherits no context.
  void start_afresh() { queues_.clear(); }

 private:
  struct Queue {
    uint64_t capacity = 0;
    std::deque<io_event> done;
    bool is_destroyed = false;
    uint32_t waiters = 0;
    uint32_t changes = 0;  // a futex

    void wake_waiters();
  };

  long set_up(guest::Thread& thread, uint32_t events, GuestAddr id_address);
  long submit(Context& context, Queue& queue, GuestAddr address);
  long submit_all(Context& context, Queue& queue, const guest::Syscall& call);
  long collect(Context& context, Queue& queue, const guest::Syscall& call);

  Recording& recording_;
  std::map<uint64_t, std::shared_ptr<Queue>> queues_;  // by the context's id
};

}  // namespace skidless::record
