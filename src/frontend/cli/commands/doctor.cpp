#include "frontend/cli/output.h"
#include "frontend/cli/subcommand.h"
#include "frontend/doctor/diagnosis.h"

namespace skidless::cli {
namespace {

class Doctor : public Subcommand {
 public:
  Syntax syntax() override {
    return {.name = "doctor",
            .summary = "Test the PMU that perf_event_open leads to",
            .options = {{"--json", "", "Report as JSON", &json_}},
            .examples = {{"Test this machine's PMU", "skidless doctor"},
                         {"See what it says of a kernel regression",
                          "skidless run --bug pinned-group -- skidless doctor"}}};
  }

  Result<Ending> run() override {
    const doctor::Diagnosis diagnosis = doctor::diagnose();
    auto ending = print_and_end(json_ ? doctor::as_json(diagnosis) : doctor::as_text(diagnosis));
    if (ending && diagnosis.affected()) ending->exit_status = 1;
    return ending;
  }

 private:
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Subcommand> make_doctor() { return std::make_unique<Doctor>(); }

}  // namespace skidless::cli
