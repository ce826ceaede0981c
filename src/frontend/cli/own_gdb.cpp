#include "frontend/cli/own_gdb.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/fatal.h"
#include "frontend/debug/gdb/listener.h"
#include "frontend/debug/gdb/scripts.h"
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
  Fd python{memfd_create("skidless-gdb-python", MFD_CLOEXEC)};
};

// See debug::OwnGdb for the hooks. From a script, gdb connects without a line for each library.
std::string start_script(const Inheritance& files, const std::string& address, bool reads_files_itself) {
  std::string text = "set remotetimeout 3600\n";
  for (const char* command : {"monitor", "print", "call"})
    text += fmt::format("define hookpost-{}\nsource {}\nend\n", command, path_of(files.script));
  if (reads_files_itself) text += "set sysroot\n";
  return text + fmt::format("with print symbol-loading off -- target extended-remote {}\n", address);
}

// Each is a module, so that its names stay out of the user's way.
std::string as_module(std::string_view name, std::string_view script) {
  return fmt::format(
      "python\nimport sys, types\nskidless_{0} = sys.modules['skidless_{0}'] = "
      "types.ModuleType('skidless_{0}')\n"
      "exec(compile(bytes.fromhex('{1}'), '{0}.py', 'exec'), skidless_{0}.__dict__)\nend\n",
      name, debug::to_hex(script));
}

[[noreturn]] void become_gdb(const std::string& name, const Inheritance& files,
                             const std::vector<std::string>& arguments, const Fd& output, pid_t front_end) {
  prctl(PR_SET_PDEATHSIG, SIGTERM);
  if (getppid() != front_end) _exit(kOwnErrorStatus);
  for (const Fd* fd : {&files.socket, &files.start, &files.script, &files.python, &output})
    fcntl(fd->get(), F_SETFD, 0);
  if (output) dup2(open("/dev/null", O_WRONLY | O_CLOEXEC), STDOUT_FILENO);
  const std::string start = path_of(files.start);
  const std::string python = path_of(files.python);
  std::vector<const char*> words{name.c_str(), "-q", "-x", start.c_str(), "-x", python.c_str()};
  for (const std::string& word : arguments) words.push_back(word.c_str());
  words.push_back(nullptr);
  execvp(name.c_str(), const_cast<char**>(words.data()));
  exit_with(cannot_run_gdb(name, describe_errno(errno)));
}

}  // namespace

Result<Ending> GdbOption::run(DebugOptions& options, const std::vector<std::string>& arguments) const {
  return run(options, Plan{"", arguments});
}

Result<Ending> GdbOption::call(DebugOptions& options, std::string_view script, std::string_view function,
                               std::string_view arguments) const {
  Plan plan{script.empty() ? "" : as_module("dap", script), {}, Fd(fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 3))};
  if (!plan.output) return Error{.what = "cannot answer", .cause = "stdout is closed", .remedy = "open it"};
  // The call ends gdb. If that gets any further, it has no Python, or too old a one.
  plan.arguments = {"-nx",  "-batch",
                    "-iex", "set suppress-cli-notifications on",
                    "-ex",  fmt::format("python {}({}, {})", function, arguments, plan.output.get()),
                    "-ex",  fmt::format("quit {}", kOwnErrorStatus)};
  return run(options, plan);
}

Result<Ending> GdbOption::run(DebugOptions& options, const Plan& plan) const {
  const std::string name = program_.value_or("gdb");
  if (const auto checked = launch::check_program(name, getenv("PATH")); !checked)
    return cannot_run_gdb(name, checked.error().cause);
  signal(SIGINT, [](int) { sigint_seen = 1; });
  if (const auto begun = options.begin(sigint_seen); !begun) return begun.error();

  Inheritance files;
  auto listener = debug::Listener::open_nameless(files.socket);
  if (!listener) return listener.error();
  const bool reads_files_itself = options.has_recorded_linker();
  for (const auto& [file, text] :
       {std::pair(&files.start, start_script(files, listener->name(), reads_files_itself)),
        {&files.python, as_module("queries", debug::queries_script()) + plan.script}}) {
    if (const long error = trace::write_fully(file->get(), std::as_bytes(std::span(text)), 0); error < 0)
      return cannot_run_gdb(name, describe_errno(error));
  }
  const pid_t front_end = getpid();
  const auto gdb = launch::fork_process();
  if (!gdb) return gdb.error();
  if (*gdb == 0) become_gdb(name, files, plan.arguments, plan.output, front_end);

  int status = 0;
  bool is_running = true;
  const Fd socket = listener->accept([&] { return is_running = waitpid(*gdb, &status, WNOHANG) == 0; });
  if (socket) {
    options.serve({socket.get(), socket.get()}, {files.script.get(), &sigint_seen, reads_files_itself});
    shutdown(socket.get(), SHUT_RDWR);
  }
  while (is_running && waitpid(*gdb, &status, 0) < 0 && errno == EINTR) continue;
  return launch::ending_of(status);
}

}  // namespace skidless::cli
