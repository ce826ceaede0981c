// Small file operations that the runtime makes for a thread.
#pragma once

#include <sys/stat.h>

#include <string>
#include <string_view>

#include "runtime/guest/thread.h"

namespace skidless::guest {

// As /proc has it, or empty.
std::string path_of(Thread& thread, int fd);
bool is_same_file(Thread& thread, int fd, const struct stat& other);
std::string read_to_end(Thread& thread, int fd);
// A file in memory that cannot be written to, at its start, and closed on exec.
ThreadFd memory_file(Thread& thread, const char* name, std::string_view contents);

}  // namespace skidless::guest
