#include <nlohmann/json.hpp>

#include "frontend/report/stat_formats.h"

namespace skidless::report {
namespace {

using Json = nlohmann::ordered_json;

Json counts_of(const counts::Counts& counts, const StatReport& report) {
  Json object = Json::object();
  for (const counts::NamedEvent& named : report.events) {
    object[std::string(counts::info(named.event).name)] = counts[named.event];
  }
  return object;
}

Json modelled_events(const StatReport& report) {
  Json names = Json::array();
  for (const counts::NamedEvent& named : report.events) {
    if (const counts::EventInfo& event = counts::info(named.event); event.modelled)
      names.push_back(event.name);
  }
  return names;
}

Json notes_of(run_shm::NoteKind kind, const StatReport& report) {
  Json list = Json::array();
  for (const run_shm::Note& note : report.notes) {
    if (note.kind != kind) continue;
    list.push_back({{"subject", note.subject}, {"reason", note.reason}, {"times", note.times}});
  }
  return list;
}

Json still_running(const StatReport& report) {
  Json list = Json::array();
  for (const Task& process : report.running_processes()) {
    list.push_back({{"pid", process.pid}, {"name", process.name}});
  }
  return list;
}

Json hermetic_settings(const StatReport& report) {
  if (!report.hermetic.is_on) return {};
  return {{"cpus", report.hermetic.cpus},
          {"seed", report.hermetic.seed},
          {"environment", report.environment_names}};
}

Json geometry_of(const counts::Geometry& geometry) {
  Json object = Json::object();
  for (const auto& [name, value] : counts::settings_of(geometry)) object[std::string(name)] = value;
  return object;
}

enum class Unit { Process, Thread };

Json breakdown(const std::vector<Task>& tasks, Unit unit, const StatReport& report) {
  Json list = Json::array();
  for (const Task& task : tasks) {
    Json entry{{"pid", task.pid}};
    if (unit == Unit::Thread) entry["tid"] = task.tid;
    entry["name"] = task.name;
    entry["counts"] = counts_of(task.counts, report);
    entry["approximate"] = task.approximate;
    entry["running"] = task.running;
    list.push_back(std::move(entry));
  }
  return list;
}

Json calls_in(const std::string& scope, const StatReport& report) {
  Json list = Json::array();
  const auto found = report.calls.find(scope);
  for (const Call& call : found != report.calls.end() ? std::span(found->second) : std::span<const Call>()) {
    list.push_back({{"caller", call.caller ? Json(*call.caller) : Json()},
                    {"callee", call.callee},
                    {"file", call.file},
                    {"line", call.line},
                    {"calls", call.calls},
                    {"inclusive", counts_of(call.inclusive, report)}});
  }
  return list;
}

Json stacks_of(const StatReport& report) {
  Json list = Json::array();
  for (const Stack& stack : report.stacks) {
    list.push_back({{"parent", stack.parent ? Json(*stack.parent) : Json()},
                    {"function", stack.function},
                    {"inclusive", counts_of(stack.inclusive, report)}});
  }
  return list;
}

Json regions_of(const StatReport& report) {
  Json list = Json::array();
  for (const run_shm::RegionCounts& region : report.regions) {
    list.push_back({{"name", region.name},
                    {"entries", region.entries},
                    {"unfinished", region.unfinished},
                    {"counts", counts_of(region.counts, report)}});
    if (!report.calls.empty()) list.back()["calls"] = calls_in(region.name, report);
  }
  return list;
}

Json functions_of(const std::vector<FunctionCounts>& functions, const StatReport& report) {
  Json list = Json::array();
  for (const FunctionCounts& function : functions) {
    list.push_back({{"name", function.name},
                    {"object", function.object},
                    {"counts", counts_of(function.counts, report)}});
    if (report.calls.empty()) continue;
    list.back()["inclusive"] = counts_of(function.inclusive, report);
    list.back()["calls"] = function.calls;
  }
  return list;
}

double seconds(std::chrono::nanoseconds time) { return std::chrono::duration<double>(time).count(); }

}  // namespace

std::string stat_json(const StatReport& report) {
  const Ending& ending = report.ending;
  Json json{
      {"format_version", kStatFormatVersion},
      {"counting_rules", counts::kCountingRules},
      {"command", report.command},
      {"hermetic", hermetic_settings(report)},
      {"exit_status", ending.signal == 0 ? Json(ending.exit_status) : Json()},
      {"signal", ending.signal != 0 ? Json(ending.signal) : Json()},
      {"counts", counts_of(report.total(), report)},
      {"regions", regions_of(report)},
      {"modelled", modelled_events(report)},
      {"approximate", report.approximate_threads() != 0},
      {"complete", report.complete()},
      {"uncounted", notes_of(run_shm::NoteKind::Uncounted, report)},
      {"refused", notes_of(run_shm::NoteKind::Refused, report)},
      {"failed", notes_of(run_shm::NoteKind::Failed, report)},
      {"still_running", still_running(report)},
      {"elapsed_seconds", seconds(report.times.elapsed)},
      {"user_seconds", seconds(report.times.user)},
      {"system_seconds", seconds(report.times.system)},
  };
  if (report.paused) json["paused_seconds"] = seconds(*report.paused);
  for (const Interval& interval : report.intervals)
    json["intervals"].push_back(
        {{"end_seconds", seconds(interval.end)}, {"counts", counts_of(interval.counts, report)}});
  if (report.geometry) json["model"] = geometry_of(*report.geometry);
  if (!report.scope.empty()) json["scope"] = report.scope;
  if (report.per_process) json["processes"] = breakdown(report.processes(), Unit::Process, report);
  if (report.per_thread) json["threads"] = breakdown(report.threads, Unit::Thread, report);
  if (report.functions) json["functions"] = functions_of(*report.functions, report);
  if (!report.calls.empty()) json["calls"] = calls_in("", report);
  if (!report.stacks.empty()) json["stacks"] = stacks_of(report);
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace skidless::report
