// The path overlay puts virtual files over /proc and /sys. A layer is asked about each file that the
// resolution of a path meets there, by one canonical name, however the guest spelled the path.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <variant>

namespace skidless::guest {

struct Thread;

// A file of /proc or /sys, wherever those are mounted. It need not exist on the host.
struct SystemPath {
  // Without links or dots, and with a placeholder for each id: "/proc/PID/task/TID/stat".
  std::string name;
  // The ids behind the placeholders, or 0.
  int pid = 0;
  int tid = 0;
  // Whether `pid` names a thread of the calling process.
  bool is_own = false;

  // What follows the directory of a process or thread, such as "stat" or "fd/3". Otherwise empty.
  std::string_view task_entry() const;
};

namespace overlay {

struct Hidden {};
// The host has it under another name in the same directory.
struct Renamed {
  std::string name;
};
// The host has it, and all below it, at this path. A relative one starts in the same directory.
struct Moved {
  std::string path;
};
// Opening it for reading gives a snapshot of this text. `fd` is open on the host's file, or negative if
// there is none. Without a text, the guest gets the host's file.
struct Text {
  std::function<std::optional<std::string>(int fd)> make;
};
// It leads where the host's link does, but readlink gives another text.
struct Link {
  std::function<std::string(std::string target)> edit;
};
// The layer hears when the guest has opened it for writing.
struct Watched {
  std::function<void()> opened;
};

}  // namespace overlay

// The first alternative leaves the file to the next layer, and in the end to the host.
using VirtualFile = std::variant<std::monostate, overlay::Hidden, overlay::Renamed, overlay::Moved,
                                 overlay::Text, overlay::Link, overlay::Watched>;

// A tool adds its layer to the machine. Later ones lie over earlier ones, and all over calls/proc_files.h.
class OverlayLayer {
 public:
  virtual VirtualFile look_up(Thread& thread, const SystemPath& path) = 0;

 protected:
  ~OverlayLayer() = default;
};

}  // namespace skidless::guest
