#include "frontend/profile/collector.h"

#include <sys/mman.h>

#include "frontend/profile/profile.h"
#include "frontend/profile/unwind.h"

namespace skidless::profile {
namespace {

// A thread can still be sending a sample when another ends their process.
constexpr size_t kEndedImagesKept = 64;

}  // namespace

Collector::Collector(const samples::Settings& settings, std::vector<std::string> debug_directories)
    : settings_(settings),
      modules_(std::move(debug_directories)),
      unknown_(modules_.label("[unknown]")),
      tree_(settings.event_count) {}

void Collector::take(const samples::Message& message) {
  std::visit([&](const auto& body) { add(message.sender, body); }, message.body);
}

void Collector::add(const samples::Sender& sender, const samples::Named& named) {
  images_[sender.image].threads[sender.task.tid] = {tree_.child(kRoot, {modules_.thread(named.name)})};
}

void Collector::add(const samples::Sender& sender, const samples::Mapped& mapped) {
  if ((mapped.file.protection & PROT_EXEC) == 0) return;
  Image& image = images_[sender.image];
  image.map.add(mapped.file.range, {modules_.of(mapped, sender.task.pid), mapped.file.offset});
  image.map_changes++;
}

void Collector::add(const samples::Sender& sender, const samples::Ended& /*ended*/) {
  images_[sender.image].threads.erase(sender.task.tid);
}

void Collector::add(const samples::Sender& sender, const samples::ImageEnded& /*ended*/) {
  ended_.push_back(sender.image);
  if (ended_.size() <= kEndedImagesKept) return;
  images_.erase(ended_.front());
  ended_.pop_front();
}

Location Collector::locate(const Image& image, GuestAddr address) const {
  return image.map.locate(address).value_or(Location{unknown_});
}

NodeId Collector::node_of(Image& image, Thread& thread, std::span<const GuestAddr> chain) {
  if (std::exchange(thread.map_changes, image.map_changes) != image.map_changes) thread.stack.clear();
  NodeId node = thread.root;
  for (size_t depth = 0; depth < chain.size(); depth++) {
    const uint64_t link = chain[chain.size() - 1 - depth].raw;
    // A return address can lie in the next line, or the next function.
    const bool is_return = depth + 1 != chain.size() && (link & samples::kInterrupted) == 0;
    const GuestAddr address{is_return ? link - 1 : link & ~samples::kInterrupted};
    if (depth == thread.stack.size() || thread.stack[depth].address != address) {
      thread.stack.resize(depth);
      thread.stack.push_back({address, tree_.child(node, locate(image, address))});
    }
    node = thread.stack[depth].node;
  }
  return node;
}

void Collector::add(const samples::Sender& sender, const samples::Sampled& sampled) {
  const perf::Sample& sample = sampled.sample;
  if (sampled.event >= settings_.event_count || sample.values.size() > settings_.event_count) return;
  Image& image = images_[sender.image];
  std::span chain(sample.callchain);
  if (!sample.stack.empty()) {
    unwind(sample, image.map, modules_, unwound_);
    chain = unwound_;
  }
  const NodeId node =
      node_of(image, image.threads[sender.task.tid], chain.empty() ? std::span(&sample.ip, 1) : chain);
  samples_[sampled.event]++;
  tree_.count(node, sampled.event) += sample.period;
  for (size_t member = 1; member < sample.values.size(); member++)
    tree_.count(node, member) += sample.values[member].totals.count;
}

void Collector::add(const samples::Sender& sender, const samples::Counted& counted) {
  if (counted.counts.size() != counted.addresses.size() * settings_.event_count) return;
  Image& image = images_[sender.image];
  const NodeId root = image.threads[sender.task.tid].root;
  auto count = counted.counts.begin();
  for (const GuestAddr address : counted.addresses) {
    const NodeId node = tree_.child(root, locate(image, address));
    for (size_t event = 0; event < settings_.event_count; event++) tree_.count(node, event) += *count++;
  }
}

void Collector::account_for(const counts::Counts& total) {
  for (size_t event = 0; event < settings_.event_count; event++) {
    uint64_t attributed = 0;
    for (NodeId node = kRoot; node < tree_.nodes().size(); node++) attributed += tree_.count(node, event);
    const uint64_t all = total[settings_.events()[event].event];
    if (all > attributed)
      tree_.count(tree_.child(kRoot, {modules_.label(kUnattributed)}), event) = all - attributed;
  }
}

}  // namespace skidless::profile
