#include "frontend/profile/session.h"

#include <fmt/core.h>

#include "frontend/launch/descriptors.h"
#include "frontend/launch/signals.h"
#include "frontend/profile/formats.h"
#include "frontend/symbols/binary.h"

namespace skidless::profile {

void ProfileSession::prepare(const ProfileRequest& request, run_shm::Settings& settings) {
  for (const counts::NamedEvent& named : request.events) settings.events.add(named.event);
  settings.profile_memory_size = samples::memory_size_for(request.settings);
  settings.counts_blocks = request.settings.exact;
  settings.counts_regions |= request.settings.scope.has_regions();
}

Result<std::unique_ptr<ProfileSession>> ProfileSession::open(const ProfileRequest& request,
                                                             const run_shm::RunShm& shm, int shm_fd) {
  auto reader = samples::QueueReader::open(shm, shm_fd, request.settings);
  if (!reader) return reader.error();
  return std::unique_ptr<ProfileSession>(new ProfileSession(request, std::move(*reader)));
}

PerfExport& ProfileSession::export_to(Fd perf_data) {
  return export_.emplace(std::move(perf_data), request_.settings, request_.events);
}

void ProfileSession::start() {
  symbols::stay_offline();
  // Each executable and library of the run stays open.
  launch::allow_more_descriptors();
  // libc unblocks two signals of its own in both threads.
  thread_ = std::thread([this] {
    launch::block_all_signals();
    while (!stopping_) {
      reader_.wait();
      read();
    }
  });
  launch::block_all_signals();
}

void ProfileSession::read() {
  reader_.read([this](const samples::Message& message) {
    if (export_) export_->take(message);
    collector_.take(message);
    if (const auto* wanted = std::get_if<samples::EntriesWanted>(&message.body))
      answer(message.sender.image, *wanted);
  });
  if (export_) export_->file().flush();
}

void ProfileSession::answer(samples::ImageId image, const samples::EntriesWanted& wanted) {
  const Location start = collector_.locate(image, wanted.range.start);
  std::vector<GuestAddr> entries;
  for (const uint64_t offset : functions_.entries_in(collector_.modules(), start.module)) {
    if (offset - start.offset < wanted.range.size())
      entries.push_back(wanted.range.start + (offset - start.offset));
  }
  reader_.answer(wanted.queue, entries);
}

void ProfileSession::add_notes(report::StatReport& run) const {
  if (!request_.settings.scope.can_pause() || run.threads.empty()) return;
  const std::vector<run_shm::Note> notes = functions_.notes();
  run.notes.insert(run.notes.end(), notes.begin(), notes.end());
  if (notes.empty() && run.total()[counts::Event::Instructions] == 0)
    run.notes.push_back({run_shm::NoteKind::Uncounted, "anything",
                         "no thread entered the scope; a call that is inlined does not"});
}

void ProfileSession::stop() {
  if (!thread_.joinable()) return;
  stopping_ = true;
  reader_.wake_reader();
  thread_.join();
  read();
  reader_.close();
  collector_.modules().drop_changed_files();
}

Profile ProfileSession::profile(const report::StatReport& run, Detail detail) {
  const samples::Settings& settings = request_.settings;
  const counts::Counts total = run.total();
  if (settings.exact) collector_.account_for(total);
  Profile profile{.command = run.printable_command(),
                  .exact = settings.exact,
                  .has_stacks = settings.call_graph != samples::CallGraph::None,
                  .tree = collector_.tree(),
                  .names = name_addresses(collector_.tree(), collector_.modules(), detail)};
  for (size_t index = 0; const counts::NamedEvent& named : request_.events)
    profile.events.push_back(
        {named, collector_.samples_of(settings.reads_group ? 0 : index++), total[named.event]});
  if (settings.time_period != 0) {
    ProfiledEvent& time = profile.events[0] = {profile.events[0].named, collector_.samples_of(0), 0, true};
    for (NodeId node = kRoot; node < profile.tree.nodes().size(); node++)
      time.total += profile.tree.count(node, 0);
  }
  if (settings.counts_calls) profile.arcs = &collector_.arcs();
  if (settings.keeps_contexts) {
    profile.by_stack = std::make_shared<Profile>(Profile{
        profile.command, profile.events, true, true, collector_.contexts(),
        name_addresses(collector_.contexts(), collector_.modules(), std::min(detail, Detail::Declarations))});
  }
  return profile;
}

std::vector<std::string> ProfileSession::caveats(const Profile& profile) const {
  std::vector<std::string> lines;
  for (const std::string& path : profile.names.unread)
    lines.push_back(
        fmt::format("no names: {} (it is gone, has changed, or is no ELF file)", printable(path)));
  if (std::ranges::count(profile.names.functions, kUnattributed, &Function::name) != 0) {
    lines.push_back(fmt::format("{}: what processes ran that were killed by SIGKILL, or are still running",
                                kUnattributed));
  }
  if (profile.by_stack &&
      std::ranges::count(profile.by_stack->names.functions, kDeeperCalls, &Function::name) != 0)
    lines.push_back(fmt::format("{}: a thread had more stacks than its flame graph can hold", kDeeperCalls));
  if (profile.arcs != nullptr &&
      std::ranges::count(profile.names.functions, "runtime.newstack", &Function::name) != 0)
    lines.emplace_back(
        "too low: the inclusive counts of Go's functions end where a stack moves; samples have whole stacks");
  if (const auto hint = hint_for_names(profile)) lines.push_back(*hint);
  if (reader_.has_lost_messages())
    lines.emplace_back(
        "incomplete: samples were lost, since their shared memory was overwritten or could not be mapped");
  return lines;
}

}  // namespace skidless::profile
