#include <sys/wait.h>
#include <unistd.h>

#include "base/fatal.h"
#include "frontend/launch/descriptors.h"
#include "frontend/launch/fork.h"
#include "frontend/launch/signals.h"
#include "frontend/launch/supervisor.h"

namespace skidless::launch {

void act_as_init_if_first() {
  if (getpid() != 1) return;
  const CallerSignals caller_signals = CallerSignals::take_over();
  const auto child = fork_process();
  if (!child) exit_with(child.error());
  if (*child == 0) return caller_signals.restore();

  auto watchdog = Watchdog::start(*child);
  if (!watchdog) exit_with(watchdog.error());
  close_inherited_pipes();
  const int status = supervise(*child, *watchdog).status;
  // The kernel lets no signal of its own end this process, so it reports one as a shell does.
  _exit(WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status));
}

}  // namespace skidless::launch
