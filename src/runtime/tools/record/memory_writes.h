// Writes through /proc/PID/mem and process_vm_writev. One to another process makes all processes of the run
// take turns, and leaves that process a note. It records the bytes as its own input when its turn comes.
#pragma once

#include "runtime/tools/record/recording.h"

namespace skidless::record {

void perform_process_vm_writev(Recording& recording, Context& context, guest::Syscall& call);
// `start` is the file position at which the call writes.
void perform_memory_file_write(Recording& recording, Context& context, guest::Syscall& call, int fd,
                               GuestAddr start);

// For a process that has the run's turn.
void record_noted_writes(RunState& run, Journal& journal);

}  // namespace skidless::record
