#include "frontend/valgrind/files.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>

#include "frontend/profile/callgrind.h"
#include "frontend/report/numbers.h"
#include "frontend/symbols/binary.h"
#include "frontend/valgrind/file_name.h"

namespace skidless::valgrind {
namespace {

using counts::Event;
using profile::NodeId;
using Program = profile::Parts::Program;

constexpr const char* kModelled = "misses and mispredictions are models, not measurements";

std::string cache_lines(const counts::Geometry& geometry) {
  std::string text;
  for (const auto& [name, shape] :
       {std::pair("I1", geometry.l1i), {"D1", geometry.l1d}, {"LL", geometry.l2}}) {
    text += fmt::format("desc: {} cache: {} B, {} B, {}-way associative\n", name,
                        shape.entries() * counts::kLineSize, counts::kLineSize, shape.ways);
  }
  return text;
}

// Scripts look for these labels.
std::vector<std::string> summary_of(const Settings& settings, const counts::Counts& total) {
  std::vector<std::string> lines;
  const auto add = [&](std::string_view label, std::initializer_list<Event> events) {
    uint64_t sum = 0;
    for (const Event event : events) sum += total[event];
    lines.push_back(fmt::format("{:<14} {:>13}", label, report::with_commas(sum)));
  };
  if (settings.is_callgrind) {
    lines = {"Events    :", "Collected :", ""};
    for (const counts::NamedEvent& named : events_for(settings)) {
      lines[0] += " " + named.spelling;
      lines[1] += fmt::format(" {}", total[named.event]);
    }
  }
  add("I   refs:", {Event::Instructions});
  if (settings.simulates_caches) {
    add("I1  misses:", {Event::L1FetchMisses});
    add("LLi misses:", {Event::L2FetchMisses});
    add("D   refs:", {Event::Loads, Event::Stores});
    add("D1  misses:", {Event::L1LoadMisses, Event::L1StoreMisses});
    add("LLd misses:", {Event::L2LoadMisses, Event::L2StoreMisses});
    add("LL refs:", {Event::L1FetchMisses, Event::L1LoadMisses, Event::L1StoreMisses});
    add("LL misses:", {Event::L2FetchMisses, Event::L2LoadMisses, Event::L2StoreMisses});
  }
  if (settings.simulates_branches) {
    add("Branches:", {Event::ConditionalBranches, Event::IndirectBranches});
    add("Mispredicts:", {Event::ConditionalMisses, Event::IndirectMisses});
  }
  if (settings.simulates_caches || settings.simulates_branches)
    lines.push_back(fmt::format("({})", kModelled));
  return lines;
}

profile::CallgrindStyle style_for(const Settings& settings, const profile::Profile& profile,
                                  const profile::Modules& modules) {
  profile::CallgrindStyle style{.compresses_names = settings.compresses_strings,
                                .has_lines = settings.dumps_lines};
  for (const profile::ProfiledEvent& event : profile.events)
    style.event_names.push_back(event.named.spelling);
  if (!settings.dumps_instructions) return style;
  style.address_of = [&](NodeId id) {
    const profile::CallTree::Node& node = profile.tree.nodes()[id];
    const auto& binary = modules[node.module].binary;
    return binary ? binary->address_of(node.offset).value_or(node.offset) : node.offset;
  };
  return style;
}

class FileMaker {
 public:
  FileMaker(const Settings& settings, const profile::Profile& profile, const profile::Modules& modules)
      : settings_(settings), writer_(profile, style_for(settings, profile, modules)) {}

  void add(const Program& program, std::span<const std::string> caveats) {
    const auto last = static_cast<uint32_t>(program.dump_reasons.size() + 1);
    // By dump, and then by thread.
    std::map<std::pair<uint32_t, uint32_t>, std::vector<NodeId>> groups;
    for (const profile::Parts::Part& part : program.parts) {
      const uint32_t dump = part.dump != 0 && settings_.is_callgrind ? part.dump : last;
      std::vector<NodeId>& roots = groups[{dump, settings_.separates_threads ? part.thread : 0}];
      if (part.root != profile::kRoot) roots.push_back(part.root);
    }
    counts::Counts total;
    for (const auto& [key, roots] : groups) {
      writer_.select(roots);
      total += writer_.total();
      add_profile(program, key.first, key.second);
    }
    add_log(program, total, caveats);
  }

  std::map<std::string, std::string> files;

 private:
  void add_profile(const Program& program, uint32_t dump, uint32_t thread) {
    std::string path = *file_name(settings_.out_file, program.pid);
    std::string description = settings_.simulates_caches ? cache_lines(settings_.geometry) : "";
    if (settings_.simulates_caches || settings_.simulates_branches)
      description += fmt::format("desc: Model: {}\n", kModelled);
    if (!settings_.is_callgrind) {
      files[path] = fmt::format("desc: Creator: skidless\n{}cmd: {}\n{}", description, program.command,
                                writer_.cachegrind());
      return;
    }
    std::string trigger = "Program termination";
    if (dump <= program.dump_reasons.size()) {
      const std::string& reason = program.dump_reasons[dump - 1];
      trigger = reason.empty() ? "Client Request" : "Client Request: " + printable(reason);
      path += fmt::format(".{}", dump);
    }
    if (thread != 0) path += fmt::format("-{:02}", thread);
    files[path] = fmt::format(
        "# callgrind format\nversion: 1\ncreator: skidless\npid: {}\ncmd: {}\npart: {}\n{}\n{}desc: Trigger: "
        "{}\n\n{}",
        program.pid, program.command, dump, thread != 0 ? fmt::format("thread: {}\n", thread) : "",
        description, trigger, writer_.callgrind());
  }

  void add_log(const Program& program, const counts::Counts& total, std::span<const std::string> caveats) {
    std::vector<std::string> lines;
    if (!settings_.is_quiet) {
      lines = {
          fmt::format("skidless, in the place of {}", settings_.is_callgrind ? "Callgrind" : "Cachegrind"),
          "Command: " + program.command,
          fmt::format("Parent PID: {}", program.parent_pid != 0 ? program.parent_pid : getpid()), ""};
      std::ranges::move(summary_of(settings_, total), std::back_inserter(lines));
    }
    lines.insert(lines.end(), caveats.begin(), caveats.end());
    std::string& log = files[settings_.log_file ? *file_name(*settings_.log_file, program.pid) : ""];
    for (const std::string& line : lines) log += fmt::format("=={}== {}\n", program.pid, line);
  }

  const Settings& settings_;
  profile::CallgrindWriter writer_;
};

}  // namespace

std::vector<counts::NamedEvent> events_for(const Settings& settings) {
  std::vector<counts::NamedEvent> events;
  const auto add = [&](std::initializer_list<std::pair<const char*, Event>> more) {
    for (const auto& [name, event] : more) events.push_back({.event = event, .spelling = name});
  };
  add({{"Ir", Event::Instructions}});
  if (settings.simulates_caches) {
    add({{"Dr", Event::Loads},
         {"Dw", Event::Stores},
         {"I1mr", Event::L1FetchMisses},
         {"D1mr", Event::L1LoadMisses},
         {"D1mw", Event::L1StoreMisses},
         {"ILmr", Event::L2FetchMisses},
         {"DLmr", Event::L2LoadMisses},
         {"DLmw", Event::L2StoreMisses}});
    // Cachegrind's order is Ir I1mr ILmr Dr D1mr DLmr Dw D1mw DLmw.
    if (!settings.is_callgrind)
      events = {events[0], events[3], events[6], events[1], events[4],
                events[7], events[2], events[5], events[8]};
  }
  if (settings.simulates_branches) {
    add({{"Bc", Event::ConditionalBranches},
         {"Bcm", Event::ConditionalMisses},
         {"Bi", Event::IndirectBranches},
         {"Bim", Event::IndirectMisses}});
  }
  return events;
}

// The first process comes last, so its profile stays if all have one name.
std::map<std::string, std::string> files_of(const Settings& settings, const profile::Profile& profile,
                                            const profile::Parts& parts, const profile::Modules& modules,
                                            std::span<const std::string> caveats) {
  FileMaker maker(settings, profile, modules);
  const Program* first = nullptr;
  for (const auto& [image, program] : parts.programs()) {
    if (program.comes_of_exec && !settings.traces_children) continue;
    if (program.parent_pid == 0) {
      first = &program;
    } else if (!program.has_execed) {
      maker.add(program, {});
    }
  }
  if (first != nullptr) maker.add(*first, caveats);
  return std::move(maker.files);
}

}  // namespace skidless::valgrind
