#include <fmt/core.h>
#include <unistd.h>

#include "frontend/cli/options/debug_options.h"
#include "frontend/debug/gdb/listener.h"

namespace skidless::cli {
namespace {

volatile std::sig_atomic_t last_signal = 0;

// So that a socket's file is removed. Returns to the default once a debugger has connected.
void handle_endings(void (*handler)(int)) {
  for (const int number : {SIGHUP, SIGINT, SIGTERM}) {
    if (signal(number, handler) == SIG_IGN) signal(number, SIG_IGN);
  }
}

class Serve : public Subcommand {
 public:
  Syntax syntax() override {
    std::vector<Option> options = options_.options();
    options.push_back({"--listen", "PORT|HOST:PORT|PATH",
                       "Wait on a loopback port, an address or a Unix socket (default: use stdin and stdout)",
                       &address_});
    return {.name = "serve",
            .summary = "Serve a recording to one debugger, in the GDB remote protocol",
            .options = std::move(options),
            .examples = {
                {"Wait on a socket, for gdb's `target remote gdb.socket`",
                 "skidless serve my-trace --listen ./gdb.socket"},
                {"Wait on a loopback port, for lldb or an editor", "skidless serve my-trace --listen 5555"}}};
  }

  Result<Ending> run() override {
    if (address_) return listen_at(*address_);
    if (const auto begun = options_.begin(last_signal); !begun) return begun.error();
    options_.serve({STDIN_FILENO, STDOUT_FILENO});
    return Ending{};
  }

 private:
  Result<Ending> listen_at(const std::string& address) {
    handle_endings([](int number) { last_signal = number; });
    auto listener = debug::Listener::open(address);
    if (!listener) return listener.error();
    if (const auto begun = options_.begin(last_signal); !begun) return begun.error();
    std::fputs(fmt::format("skidless: listening on {}\n", printable(listener->name())).c_str(), stderr);
    const Fd socket = listener->accept([] { return last_signal == 0; });
    handle_endings(SIG_DFL);
    if (last_signal != 0) return Ending{.signal = last_signal};
    options_.serve({socket.get(), socket.get()});
    return Ending{};
  }

  DebugOptions options_;
  std::optional<std::string> address_;
};

}  // namespace

std::unique_ptr<Subcommand> make_serve() { return std::make_unique<Serve>(); }

}  // namespace skidless::cli
