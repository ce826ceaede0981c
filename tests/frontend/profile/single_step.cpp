#include "frontend/profile/single_step.h"

#include <sys/ptrace.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

#include <stdexcept>

namespace skidless::test {

std::vector<Stepped> single_step(const std::string& program) {
  const pid_t child = fork();
  if (child == 0) {
    if (ptrace(PTRACE_TRACEME, 0, nullptr, nullptr) == 0) execl(program.c_str(), program.c_str(), nullptr);
    _exit(1);
  }
  std::vector<Stepped> steps;
  int status = 0;
  while (waitpid(child, &status, 0) == child && WIFSTOPPED(status)) {
    user_regs_struct registers{};
    ptrace(PTRACE_GETREGS, child, nullptr, &registers);
    steps.push_back(
        {registers.rip, static_cast<uint8_t>(ptrace(PTRACE_PEEKTEXT, child, registers.rip, nullptr))});
    ptrace(PTRACE_SINGLESTEP, child, nullptr, nullptr);
  }
  if (status != 0 || steps.empty()) throw std::runtime_error("cannot single-step " + program);
  return steps;
}

}  // namespace skidless::test
