#include "frontend/profile/collector.h"

#include <sys/mman.h>

#include "frontend/profile/unwind.h"

namespace skidless::profile {
namespace {

// A thread can still be sending a sample when another ends their process.
constexpr size_t kEndedImagesKept = 64;

}  // namespace

Collector::Collector(const samples::Settings& settings, std::vector<std::string> debug_directories,
                     bool keeps_parts)
    : settings_(settings),
      modules_(std::move(debug_directories)),
      unknown_(modules_.label("[unknown]")),
      tree_(settings.event_count),
      contexts_(settings.event_count),
      keeps_parts_(keeps_parts) {}

void Collector::take(const samples::Message& message) {
  if (keeps_parts_) parts_.take(message);
  std::visit([&](const auto& body) { add(message.sender, body); }, message.body);
}

void Collector::add(const samples::Sender& sender, const samples::Named& named) {
  images_[sender.image].threads[sender.task.tid] = {tree_.child(kRoot, {modules_.thread(named.name)})};
}

void Collector::add(const samples::Sender& sender, const samples::Mapped& mapped) {
  if ((mapped.file.protection & PROT_EXEC) == 0) return;
  Image& image = images_[sender.image];
  image.map.add(mapped.file.range, {modules_.of(mapped, sender.image), mapped.file.offset});
  image.map_changes++;
}

void Collector::add(const samples::Sender& sender, const samples::JitNames& names) {
  modules_.add_jit_names(sender.image, names.text);
}

void Collector::add(const samples::Sender& sender, const samples::Ended& /*ended*/) {
  images_[sender.image].threads.erase(sender.task.tid);
  images_[sender.image].calls.erase(sender.task.tid);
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
  NodeId node =
      node_of(image, image.threads[sender.task.tid], chain.empty() ? std::span(&sample.ip, 1) : chain);
  if (sampled.spent != samples::Sampled::Spent::InProgram)
    node = tree_.child(
        node,
        {modules_.label(sampled.spent == samples::Sampled::Spent::InKernel ? "[kernel]" : "[skidless]")});
  samples_[sampled.event]++;
  tree_.count(node, sampled.event) += sample.period;
  for (size_t member = 1; member < sample.values.size(); member++)
    tree_.count(node, member) += sample.values[member].totals.count;
}

NodeId Collector::root_of(const samples::Sender& sender) {
  if (!keeps_parts_) return images_[sender.image].threads[sender.task.tid].root;
  Parts::Part& part = parts_.of(sender);
  if (part.root == kRoot) part.root = tree_.child(kRoot, {modules_.thread(""), tree_.nodes().size()});
  return part.root;
}

void Collector::add(const samples::Sender& sender, const samples::Counted& counted) {
  if (counted.counts.size() != counted.addresses.size() * settings_.event_count) return;
  Image& image = images_[sender.image];
  const NodeId root = root_of(sender);
  auto count = counted.counts.begin();
  for (const GuestAddr address : counted.addresses) {
    const NodeId node = tree_.child(root, locate(image, address));
    for (size_t event = 0; event < settings_.event_count; event++) tree_.count(node, event) += *count++;
  }
}

void Collector::add(const samples::Sender& sender, const samples::ArcFound& found) {
  Image& image = images_[sender.image];
  std::vector<Arc>& known = image.calls[sender.task.tid].arcs;
  if (found.id > known.size()) return;
  const NodeId places = tree_.child(kRoot, {modules_.thread("")});
  const auto place_of = [&](GuestAddr address) {
    return address.raw != 0 ? tree_.child(places, locate(image, address)) : kRoot;
  };
  known.resize(found.id);
  known.push_back({kRoot, place_of(found.site), place_of(found.caller),
                   tree_.child(places, locate(image, found.callee)), found.regions});
}

void Collector::add(const samples::Sender& sender, const samples::ArcsCounted& counted) {
  const std::vector<Arc>& known = images_[sender.image].calls[sender.task.tid].arcs;
  if (counted.counts.size() != counted.calls.size() * settings_.event_count ||
      counted.first + counted.calls.size() > known.size())
    return;
  auto count = counted.counts.begin();
  for (size_t row = 0; row < counted.calls.size(); row++) {
    ArcCounts more{counted.calls[row]};
    for (const samples::SampledEvent& sampled : settings_.events()) more.inclusive[sampled.event] = *count++;
    if (more.calls == 0 && more.inclusive == counts::Counts{}) continue;
    Arc arc = known[counted.first + row];
    arc.thread = root_of(sender);
    arcs_[arc] += more;
  }
}

void Collector::add(const samples::Sender& sender, const samples::ContextsCounted& counted) {
  Image& image = images_[sender.image];
  auto& [arcs, nodes] = image.calls[sender.task.tid];
  if (counted.first == 1)
    nodes = {contexts_.child(kRoot, {tree_.nodes()[image.threads[sender.task.tid].root].module})};
  if (counted.first != nodes.size() ||
      counted.counts.size() != counted.contexts.size() * settings_.event_count)
    return;
  auto count = counted.counts.begin();
  for (const auto& [parent, function] : counted.contexts) {
    if (parent >= nodes.size()) return;
    const CallTree::Node callee = function < arcs.size()
                                      ? tree_.nodes()[arcs[function].callee]
                                      : CallTree::Node{.module = modules_.label(kDeeperCalls)};
    nodes.push_back(contexts_.child(nodes[parent], {callee.module, callee.offset}));
    for (size_t event = 0; event < settings_.event_count; event++)
      contexts_.count(nodes.back(), event) += *count++;
  }
}

void Collector::account_for(const counts::Counts& total) {
  add_unattributed(tree_, total);
  if (settings_.keeps_contexts) add_unattributed(contexts_, total);
}

void Collector::add_unattributed(CallTree& tree, const counts::Counts& total) {
  for (size_t event = 0; event < settings_.event_count; event++) {
    uint64_t attributed = 0;
    for (NodeId node = kRoot; node < tree.nodes().size(); node++) attributed += tree.count(node, event);
    const uint64_t all = total[settings_.events()[event].event];
    if (all > attributed)
      tree.count(tree.child(kRoot, {modules_.label(kUnattributed)}), event) = all - attributed;
  }
}

}  // namespace skidless::profile
