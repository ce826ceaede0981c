// What an event shows in its mapping: records, and the page for reading it without a system call.
#pragma once

#include "runtime/tools/serve/run_state.h"

namespace skidless::serve {

perf::Origin origin_of(const Counter& counter, const Task& task);

void write_record(const Counter& counter, const Task& task, std::span<const std::byte> record);
void flush_pebs_buffer(Counter& counter, const Task& task);
// For a counter that stops, since no later record would tell of what was lost.
void report_loss(const Counter& counter, const Task& task);
void wake_pollers(const Event& event);

// `ring` may be null.
void send_output_to(Event& event, Ring* ring);

// What a counter's register holds, to go with the offset in its page.
uint64_t rdpmc_value(uint64_t count);
// Without `always`, only if a reader would be misled: a change makes one that is under way start again.
void update_page(const Event& event, bool always);

}  // namespace skidless::serve
