#include "frontend/listing/formats.h"

#include <fmt/format.h>

#include <ctime>
#include <nlohmann/json.hpp>

#include "base/text.h"
#include "common/abi/syscall_text.h"
#include "common/trace/event_text.h"

namespace skidless::listing {
namespace {

using Json = nlohmann::ordered_json;
using trace::Cause;

template <typename T>
Json or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

std::string time_text(int64_t seconds) {
  const time_t time = seconds;
  tm parts{};
  std::array<char, 64> text{};
  if (gmtime_r(&time, &parts) != nullptr)
    std::strftime(text.data(), text.size(), "%Y-%m-%dT%H:%M:%SZ", &parts);
  return text.data();
}

std::string size_text(uint64_t bytes) {
  return bytes < kMiB ? fmt::format("{:.1f} KiB", static_cast<double>(bytes) / kKiB)
                      : fmt::format("{:.1f} MiB", static_cast<double>(bytes) / kMiB);
}

std::string ending_text(uint32_t status, uint32_t signal) {
  return signal != 0 ? fmt::format("killed by {}", trace::signal_name(signal))
                     : fmt::format("exit status {}", status);
}

Json ending_json(uint32_t status, uint32_t signal) {
  return signal != 0 ? Json{{"signal", signal}} : Json{{"exit_status", status}};
}

std::string ending_text(const StreamFacts& stream) {
  if (stream.end) return ending_text(stream.end->status, stream.end->signal);
  return stream.execed ? fmt::format("exec to {}", *stream.execed) : "cut short";
}

std::vector<std::string> printable_words(std::vector<std::string> words) {
  for (std::string& word : words) word = printable(word);
  return words;
}

// With the program's whole path.
std::string command_text(const StreamFacts& stream) {
  constexpr size_t kLongest = 200;
  std::string text = stream.program;
  for (size_t index = 1; index < stream.command.size(); index++) text += " " + stream.command[index];
  return printable(text.size() > kLongest ? text.substr(0, kLongest) + "..." : text);
}

double seconds_of(const Entry& entry) { return static_cast<double>(entry.microseconds.value_or(0)) / 1e6; }

std::string result_text(const Entry& entry) {
  switch (entry.outcome) {
    case Entry::Outcome::Returned:
      return fmt::format("= {}",
                         abi::describe_result(static_cast<int32_t>(entry.event.detail), entry.result));
    case Entry::Outcome::NotStarted: return "= ? (a signal came first)";
    case Entry::Outcome::Restarted: return "= ? (interrupted, to be restarted)";
    case Entry::Outcome::Jumped: return "= ?";
    case Entry::Outcome::Unfinished: break;
  }
  return "<unfinished ...>";
}

std::string happening(const Entry& entry) {
  const trace::Event& event = entry.event;
  if (entry.is_start) {
    return fmt::format("+++ {} starts{}{} +++", printable(entry.thread_name),
                       entry.program.empty() ? "" : ": ", printable(entry.program));
  }
  switch (event.cause) {
    case Cause::Syscall:
    case Cause::VdsoCall:
      return fmt::format("{} {}",
                         abi::describe_syscall(static_cast<int32_t>(event.detail), event.args, entry.texts),
                         entry.end ? "= ?" : result_text(entry));
    case Cause::Resume:
      if (!entry.ends_a_call) return "<resumed>";
      return fmt::format("<... {} resumed> {}",
                         trace::name_of({.cause = Cause::Syscall, .detail = event.detail}),
                         result_text(entry));
    case Cause::Pause: return fmt::format("<paused at {:#x}>", event.pc.raw);
    case Cause::Instruction: return fmt::format("{} at {:#x}", trace::name_of(event), event.pc.raw);
    case Cause::Fault:
      return fmt::format("--- {} at {:#x}, for address {:#x} ---", trace::name_of(event), event.pc.raw,
                         event.args[0]);
    case Cause::Signal: break;
  }
  return fmt::format("--- {} at {:#x} ---", trace::name_of(event), event.pc.raw);
}

std::string description(const Entry& entry) {
  std::string text = happening(entry);
  if (entry.forked) text += fmt::format(" [fork to stream {}]", *entry.forked);
  if (entry.execed) text += fmt::format(" [exec to stream {}]", *entry.execed);
  if (entry.end) text += fmt::format(" +++ {} +++", ending_text(entry.end->status, entry.end->signal));
  return text;
}

}  // namespace

std::string info_text(const trace::Directory& directory, const Survey& survey) {
  const trace::Manifest& manifest = directory.manifest();
  const std::optional<trace::Summary>& summary = directory.summary();
  std::string text;
  const auto row = [&](std::string_view name, const std::string& value) {
    text += fmt::format("{:<14}{}\n", name, printable(value));
  };
  row("trace", directory.path());
  row("command", fmt::to_string(fmt::join(manifest.command, " ")));
  row("recorded", fmt::format("{} by skidless {}", time_text(manifest.started), manifest.recorder));
  row("cpu", manifest.portable_cpu ? "portable" : "host");
  if (manifest.chaos_seed) row("chaos seed", fmt::to_string(*manifest.chaos_seed));
  if (!directory.window().is_from_start()) row("begins", "in mid-run, from snapshots");
  if (summary) row("ending", ending_text(summary->exit_status, summary->signal));
  if (!survey.why_it_ends_early.empty()) row("ends early", survey.why_it_ends_early);
  row("instructions", fmt::to_string(survey.instructions));
  row("events", fmt::format("{} in {}", survey.events, size_text(survey.contents.stream_bytes)));
  row("mapped files",
      fmt::format("{} in {}", survey.contents.stored_files.size(), size_text(survey.contents.stored_bytes)));
  for (const std::string& warning : summary ? summary->warnings : std::vector<std::string>())
    row("note", warning);

  constexpr auto kRow = "{:>6} {:>6} {:>8} {:>7} {:>9} {:>14}  {:<18} {}\n";
  text += '\n' + fmt::format(kRow, "stream", "from", "pid", "threads", "events", "instructions", "ending",
                             "command");
  for (const StreamFacts& stream : survey.streams) {
    text += fmt::format(kRow, stream.id, stream.parent ? fmt::to_string(*stream.parent) : "", stream.pid,
                        stream.threads, stream.events, stream.instructions, ending_text(stream),
                        command_text(stream));
  }
  return text;
}

std::string info_json(const trace::Directory& directory, const Survey& survey) {
  const trace::Manifest& manifest = directory.manifest();
  const std::optional<trace::Summary>& summary = directory.summary();
  Json streams = Json::array();
  for (const StreamFacts& stream : survey.streams) {
    streams.push_back({{"stream", stream.id},
                       {"parent", or_null(stream.parent)},
                       {"begun_by", stream.is_forked                                      ? "fork"
                                    : stream.parent || directory.window().is_from_start() ? "exec"
                                                                                          : "snapshot"},
                       {"pid", stream.pid},
                       {"program", printable(stream.program)},
                       {"command", printable_words(stream.command)},
                       {"threads", stream.threads},
                       {"events", stream.events},
                       {"instructions", stream.instructions},
                       {"ending", stream.end ? ending_json(stream.end->status, stream.end->signal) : Json()},
                       {"exec_to", or_null(stream.execed)}});
  }
  const Json info{{"format", kJsonFormat},
                  {"trace", printable(directory.path())},
                  {"command", manifest.command},
                  {"recorded", time_text(manifest.started)},
                  {"recorder", manifest.recorder},
                  {"cpu", manifest.portable_cpu ? "portable" : "host"},
                  {"extensions", manifest.extensions},
                  {"chaos_seed", or_null(manifest.chaos_seed)},
                  {"ending", summary ? ending_json(summary->exit_status, summary->signal) : Json()},
                  {"ends_early", !survey.why_it_ends_early.empty()},
                  {"instructions", survey.instructions},
                  {"events", survey.events},
                  {"event_bytes", survey.contents.stream_bytes},
                  {"files", survey.contents.stored_files.size()},
                  {"file_bytes", survey.contents.stored_bytes},
                  {"warnings", summary ? summary->warnings : std::vector<std::string>()},
                  {"streams", std::move(streams)}};
  return info.dump(2) + '\n';
}

std::string entry_heading() {
  return fmt::format("{:<12} {:>9} {:>8} {:>14}  {}", "position", "seconds", "thread", "instructions",
                     "event");
}

std::string entry_text(const Entry& entry, const std::string& place) {
  // That of a call is nearly always the C library's function of the same name.
  return fmt::format("{:<12} {:>9} {:>8} {:>14}  {}{}", entry.position.text(),
                     entry.microseconds ? fmt::format("{:.4f}", seconds_of(entry)) : "", entry.event.tid,
                     entry.instructions, description(entry),
                     place.empty() || entry.is_call() ? "" : " in " + place);
}

std::string entry_json(const Entry& entry, const std::string& place) {
  const trace::Event& event = entry.event;
  const bool has_call = entry.is_call() || entry.ends_a_call;
  Json json{{"position", entry.position.text()},
            {"sequence", event.sequence},
            {"pid", entry.pid},
            {"tid", event.tid},
            {"instructions", entry.instructions},
            {"kind", entry.kind()},
            {"name", entry.name()},
            {"text", description(entry)}};
  if (event.cause != Cause::Resume) json["pc"] = event.pc.raw;
  if (entry.microseconds) json["seconds"] = seconds_of(entry);
  if (!place.empty()) json["symbol"] = place;
  if (has_call) json["args"] = event.args;
  if (entry.outcome == Entry::Outcome::Returned) json["result"] = entry.result;
  if (entry.end) json["ending"] = ending_json(entry.end->status, entry.end->signal);
  return json.dump();
}

std::string traces_text(const std::vector<std::string>& paths) {
  constexpr auto kRow = "{:<20} {:<20} {:>11}  {:<18} {}\n";
  std::string text = fmt::format(kRow, "trace", "recorded", "size", "ending", "command");
  for (const std::string& path : paths) {
    const std::string name = printable(base_name(path));
    const auto directory = trace::Directory::open(path);
    if (!directory) {
      text += fmt::format(kRow, name, "", "", "unreadable", printable(directory.error().cause));
      continue;
    }
    const trace::Directory::Contents contents = directory->contents();
    const std::optional<trace::Summary>& summary = directory->summary();
    text += fmt::format(kRow, name, time_text(directory->manifest().started),
                        size_text(contents.stream_bytes + contents.stored_bytes),
                        summary ? ending_text(summary->exit_status, summary->signal) : "none yet",
                        printable(fmt::to_string(fmt::join(directory->manifest().command, " "))));
  }
  return text;
}

std::string traces_json(const std::vector<std::string>& paths) {
  Json traces = Json::array();
  for (const std::string& path : paths) {
    const auto directory = trace::Directory::open(path);
    if (!directory) {
      traces.push_back({{"trace", printable(path)},
                        {"error", printable(directory.error().what)},
                        {"cause", printable(directory.error().cause)}});
      continue;
    }
    const trace::Directory::Contents contents = directory->contents();
    const std::optional<trace::Summary>& summary = directory->summary();
    traces.push_back({{"trace", printable(path)},
                      {"command", directory->manifest().command},
                      {"recorded", time_text(directory->manifest().started)},
                      {"ending", summary ? ending_json(summary->exit_status, summary->signal) : Json()},
                      {"event_bytes", contents.stream_bytes},
                      {"file_bytes", contents.stored_bytes}});
  }
  return Json{{"format", kJsonFormat}, {"traces", traces}}.dump(2) + '\n';
}

std::string verified_text(const trace::Directory& directory, const Survey& survey) {
  const std::string early = fmt::format(", but it ends early: {}", survey.why_it_ends_early);
  return fmt::format("{}: ok ({} events in {} streams, {} mapped files){}\n", printable(directory.path()),
                     survey.events, survey.streams.size(), survey.contents.stored_files.size(),
                     survey.why_it_ends_early.empty() ? "" : early);
}

std::string verified_json(const trace::Directory& directory, const Survey& survey) {
  const Json json{{"format", kJsonFormat},
                  {"ok", true},
                  {"trace", printable(directory.path())},
                  {"ends_early", !survey.why_it_ends_early.empty()},
                  {"events", survey.events},
                  {"streams", survey.streams.size()},
                  {"files", survey.contents.stored_files.size()}};
  return json.dump(2) + '\n';
}

std::string damage_json(const Error& error) {
  const Json json{{"format", kJsonFormat},
                  {"ok", false},
                  {"error", printable(error.what)},
                  {"cause", printable(error.cause)}};
  return json.dump(2) + '\n';
}

}  // namespace skidless::listing
