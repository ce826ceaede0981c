#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/fatal.h"
#include "frontend/cli/options/debug_options.h"
#include "frontend/debug/gdb/listener.h"
#include "frontend/launch/fork.h"
#include "frontend/launch/launch.h"
#include "frontend/launch/path_search.h"

namespace skidless::cli {
namespace {

volatile std::sig_atomic_t sigint_seen = 0;

Error cannot_run_gdb(const std::string& gdb, std::string cause) {
  return {.what = fmt::format("cannot run the debugger '{}'", printable(gdb)),
          .cause = std::move(cause),
          .remedy = "install gdb (apt install gdb, or dnf install gdb), or name one with --gdb"};
}

std::string path_of(const Fd& fd) { return fmt::format("/proc/self/fd/{}", fd.get()); }

// The files that gdb inherits. They have no names, so nothing is left behind.
struct Inheritance {
  Fd socket;
  Fd start{memfd_create("skidless-gdb-start", MFD_CLOEXEC)};
  Fd script{memfd_create("skidless-gdb-script", MFD_CLOEXEC)};
};

// See debug::OwnGdb for the hooks.
std::string start_script(const Inheritance& files) {
  std::string text = "set remotetimeout 3600\n";
  for (const char* command : {"monitor", "print", "call"})
    text += fmt::format("define hookpost-{}\nsource {}\nend\n", command, path_of(files.script));
  return text;
}

class Debug : public Subcommand {
 public:
  Syntax syntax() override {
    std::vector<Option> options = options_.options();
    options.push_back({"--gdb", "PROGRAM", "The debugger (default: gdb). Words after -- go to it.", &gdb_});
    return {.name = "debug",
            .summary = "Start gdb on a recording, where it can run backwards",
            .options = std::move(options),
            .passed_on = &gdb_arguments_,
            .examples = {{"Start at the end of the newest recording, to walk back from a crash",
                          "skidless debug --at end"},
                         {"Pass options on to gdb", "skidless debug my-trace -- -batch -ex continue"}}};
  }

  Result<Ending> run() override {
    const std::string name = gdb_.value_or("gdb");
    if (const auto checked = launch::check_program(name, getenv("PATH")); !checked)
      return cannot_run_gdb(name, checked.error().cause);
    signal(SIGINT, [](int) { sigint_seen = 1; });
    if (const auto begun = options_.begin(sigint_seen); !begun) return begun.error();

    Inheritance files;
    auto listener = debug::Listener::open_nameless(files.socket);
    if (!listener) return listener.error();
    const std::string start = start_script(files);
    if (const long error = trace::write_fully(files.start.get(), std::as_bytes(std::span(start)), 0);
        error < 0)
      return cannot_run_gdb(name, describe_errno(error));
    const pid_t front_end = getpid();
    const auto gdb = launch::fork_process();
    if (!gdb) return gdb.error();
    if (*gdb == 0) become_gdb(name, files, listener->name(), front_end);

    int status = 0;
    bool is_running = true;
    const Fd socket = listener->accept([&] { return is_running = waitpid(*gdb, &status, WNOHANG) == 0; });
    if (socket) {
      options_.serve({socket.get(), socket.get()}, {files.script.get(), &sigint_seen});
      shutdown(socket.get(), SHUT_RDWR);
    }
    while (is_running && waitpid(*gdb, &status, 0) < 0 && errno == EINTR) continue;
    return launch::ending_of(status);
  }

 private:
  [[noreturn]] void become_gdb(const std::string& name, const Inheritance& files, const std::string& address,
                               pid_t front_end) const {
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    if (getppid() != front_end) _exit(kOwnErrorStatus);
    for (const Fd* fd : {&files.socket, &files.start, &files.script}) fcntl(fd->get(), F_SETFD, 0);
    const std::string start = path_of(files.start);
    const std::string connect = "target extended-remote " + address;
    std::vector<const char*> words{name.c_str(), "-q", "-x", start.c_str(), "-ex", connect.c_str()};
    for (const std::string& word : gdb_arguments_) words.push_back(word.c_str());
    words.push_back(nullptr);
    execvp(name.c_str(), const_cast<char**>(words.data()));
    exit_with(cannot_run_gdb(name, describe_errno(errno)));
  }

  DebugOptions options_;
  std::optional<std::string> gdb_;
  std::vector<std::string> gdb_arguments_;
};

}  // namespace

std::unique_ptr<Subcommand> make_debug() { return std::make_unique<Debug>(); }

}  // namespace skidless::cli
