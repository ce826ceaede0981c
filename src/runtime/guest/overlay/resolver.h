// Resolves a path one component at a time, as the kernel would if it had the virtual files. That takes a
// system call for each component, so callers first try the cheap tests below, which never miss.
#pragma once

#include <sys/stat.h>

#include "runtime/guest/overlay/layer.h"

namespace skidless::guest {

struct Resolution {
  // Leads the kernel to the same file, from the same directory. It is the guest's own path unless a layer
  // has renamed or moved a part of it.
  std::string path;
  bool is_rewritten = false;
  // Hidden if any component is. Otherwise, what lies over the last.
  VirtualFile file;
  // Its name is empty outside /proc and /sys.
  SystemPath place;
};

// With `follows`, a link in the last component is followed too. An empty path names `directory` itself.
Resolution resolve(Thread& thread, int directory, std::string path, bool follows);

// Whether the path starts with /proc/ or /sys/.
bool is_spelled_as_system_path(std::string_view path);
// Whether a file with this status may be one of /proc or /sys, or the runtime behind an exe link.
bool may_be_overlaid(const struct stat& file);
// The same for the file that a path names, or for the place where its resolution fails.
bool may_meet_overlay(int directory, std::string path, bool follows);

}  // namespace skidless::guest
