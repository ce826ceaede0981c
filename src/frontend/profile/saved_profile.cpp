#include "frontend/profile/saved_profile.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <zstd.h>

#include <algorithm>
#include <cstring>
#include <new>

#include "base/fatal.h"
#include "base/fd.h"
#include "base/mapping.h"
#include "base/serialize.h"
#include "base/text.h"

namespace skidless::profile {
namespace {

// These structures are the format. A change to one needs a new version, and a way to read the old.
constexpr uint64_t kSavedVersion = 1;
constexpr uint64_t kSavedMagic = 0x73'73'65'6c'64'69'6b'73;  // "skidless"

struct Footer {
  uint64_t compressed_size = 0;
  uint64_t version = kSavedVersion;
  uint64_t magic = kSavedMagic;
};

struct StoredEvent {
  std::string name;
  std::string spelling;
  uint64_t samples;
  uint64_t total;

  static auto fields(auto& r) { return std::tie(r.name, r.spelling, r.samples, r.total); }
};

struct StoredFunction {
  uint8_t kind;
  uint8_t is_implicit;
  std::string name;
  std::string object;
  uint32_t file;
  uint32_t line;

  static auto fields(auto& r) { return std::tie(r.kind, r.is_implicit, r.name, r.object, r.file, r.line); }
};

struct StoredNode {
  uint32_t parent;
  uint32_t frames;
};

struct StoredFrame {
  uint32_t function;
  uint32_t file;
  uint32_t line;
};

// Without its root.
struct StoredTree {
  std::vector<std::string> files;
  std::vector<StoredFunction> functions;
  std::vector<StoredNode> nodes;
  std::vector<StoredFrame> frames;
  std::vector<uint64_t> counts;  // for each node, one for each event

  static auto fields(auto& r) { return std::tie(r.files, r.functions, r.nodes, r.frames, r.counts); }
};

struct StoredArc {
  uint32_t site;
  uint32_t callee;
  uint64_t calls;
  std::vector<uint64_t> inclusive;

  static auto fields(auto& r) { return std::tie(r.site, r.callee, r.calls, r.inclusive); }
};

struct Stored {
  std::string command;
  std::string remarks;
  uint8_t exact;
  uint8_t has_stacks;
  uint8_t has_arcs;
  std::vector<StoredEvent> events;
  std::vector<StoredTree> trees;  // the second is Profile::by_stack
  std::vector<StoredArc> arcs;

  static auto fields(auto& r) {
    return std::tie(r.command, r.remarks, r.exact, r.has_stacks, r.has_arcs, r.events, r.trees, r.arcs);
  }
};

StoredTree stored_tree(const Profile& profile) {
  StoredTree tree{profile.names.files};
  for (const Function& function : profile.names.functions)
    tree.functions.push_back({static_cast<uint8_t>(function.kind), function.is_implicit, function.name,
                              function.object, function.file, function.line});
  for (const Frame& frame : profile.names.frames)
    tree.frames.push_back({frame.function, frame.file, frame.line});
  for (NodeId id = kRoot + 1; id < profile.tree.nodes().size(); id++) {
    tree.nodes.push_back(
        {profile.tree.nodes()[id].parent, static_cast<uint32_t>(profile.names.frames_of(id).size())});
    for (size_t event = 0; event < profile.events.size(); event++)
      tree.counts.push_back(profile.tree.count(id, event));
  }
  return tree;
}

bool restore(StoredTree& stored, size_t events, CallTree& tree, Names& names) {
  names.files = std::move(stored.files);
  for (StoredFunction& function : stored.functions) {
    if (function.kind > static_cast<uint8_t>(Function::Kind::Thread) || function.file >= names.files.size())
      return false;
    names.functions.push_back({static_cast<Function::Kind>(function.kind), std::move(function.name),
                               std::move(function.object), function.file, function.line,
                               function.is_implicit != 0});
  }
  for (const StoredFrame& frame : stored.frames) {
    if (frame.function >= names.functions.size() || frame.file >= names.files.size()) return false;
    names.frames.push_back({frame.function, frame.file, frame.line});
  }
  if (stored.counts.size() != stored.nodes.size() * events) return false;
  names.frames_end = {0};
  auto count = stored.counts.begin();
  for (const StoredNode& node : stored.nodes) {
    const size_t id = tree.nodes().size();
    if (node.parent >= id || node.frames == 0 || node.frames > names.frames.size() - names.frames_end.back())
      return false;
    // Only the function that holds the code is not inlined.
    if (names.functions[names.frames[names.frames_end.back()].function].kind == Function::Kind::Inlined)
      return false;
    names.frames_end.push_back(names.frames_end.back() + node.frames);
    const NodeId added = tree.child(node.parent, {.offset = id});
    for (size_t event = 0; event < events; event++) tree.count(added, event) = *count++;
  }
  return true;
}

std::optional<ProfiledEvent> restored(const StoredEvent& stored) {
  const auto all = counts::all_events();
  const bool is_time = stored.name == kCpuClock;
  const auto known = is_time ? all.begin() : std::ranges::find(all, stored.name, &counts::EventInfo::name);
  if (known == all.end()) return std::nullopt;
  return ProfiledEvent{{known->event, stored.spelling}, stored.samples, stored.total, is_time};
}

std::string printable_lines(std::string_view text) {
  std::string lines;
  while (!text.empty()) lines += printable(take_until(text, '\n')) + "\n";
  return lines;
}

}  // namespace

std::vector<std::byte> saved_form(const Profile& profile, const std::string& remarks) {
  Stored stored{profile.command, remarks, profile.exact, profile.has_stacks, profile.arcs != nullptr};
  for (const ProfiledEvent& event : profile.events)
    stored.events.push_back({std::string(event.name()), event.named.spelling, event.samples, event.total});
  stored.trees.push_back(stored_tree(profile));
  if (profile.by_stack) stored.trees.push_back(stored_tree(*profile.by_stack));
  const Arcs none;
  for (const auto& [arc, counts] : profile.arcs != nullptr ? *profile.arcs : none) {
    stored.arcs.push_back({arc.site, arc.callee, counts.calls});
    for (const ProfiledEvent& event : profile.events)
      stored.arcs.back().inclusive.push_back(counts.inclusive[event.named.event]);
  }
  std::vector<std::byte> plain;
  serialize::encode(plain, stored);

  const std::unique_ptr<ZSTD_CCtx, size_t (*)(ZSTD_CCtx*)> context(ZSTD_createCCtx(), ZSTD_freeCCtx);
  ZSTD_CCtx_setParameter(context.get(), ZSTD_c_compressionLevel, 1);
  ZSTD_CCtx_setParameter(context.get(), ZSTD_c_checksumFlag, 1);
  std::vector<std::byte> bytes(ZSTD_compressBound(plain.size()));
  const size_t size = ZSTD_compress2(context.get(), bytes.data(), bytes.size(), plain.data(), plain.size());
  if (ZSTD_isError(size) != 0) internal_error("cannot compress the profile");
  bytes.resize(size);
  serialize::encode(bytes, Footer{size});
  return bytes;
}

std::unique_ptr<SavedProfile> SavedProfile::decode(std::span<const std::byte> bytes) {
  Stored stored{};
  if (!serialize::decode(bytes, stored) || stored.events.empty() ||
      stored.events.size() > counts::kEventCount || stored.trees.empty())
    return nullptr;
  std::vector<ProfiledEvent> events;
  for (const StoredEvent& each : stored.events) {
    const auto event = restored(each);
    if (!event) return nullptr;
    events.push_back(*event);
  }
  auto saved = std::make_unique<SavedProfile>();
  saved->remarks_ = printable_lines(stored.remarks);
  const auto profile_of = [&](StoredTree& tree, bool has_stacks) -> std::shared_ptr<Profile> {
    Names names;
    if (!restore(tree, events.size(), saved->trees_.emplace_back(events.size()), names)) return nullptr;
    return std::make_shared<Profile>(Profile{printable(stored.command), events, stored.exact != 0, has_stacks,
                                             saved->trees_.back(), std::move(names)});
  };
  if (!(saved->profile_ = profile_of(stored.trees[0], stored.has_stacks != 0))) return nullptr;
  Profile& profile = *saved->profile_;
  if (stored.trees.size() > 1 && !(profile.by_stack = profile_of(stored.trees[1], true))) return nullptr;
  if (stored.has_arcs != 0 && profile.exact) profile.arcs = &saved->arcs_;
  for (const StoredArc& arc : stored.arcs) {
    if (arc.callee == kRoot || std::max(arc.site, arc.callee) >= profile.tree.nodes().size() ||
        arc.inclusive.size() != events.size())
      return nullptr;
    ArcCounts& counts = saved->arcs_[{kRoot, arc.site, arc.callee}];
    counts.calls += arc.calls;
    for (size_t event = 0; event < events.size(); event++)
      counts.inclusive[events[event].named.event] += arc.inclusive[event];
  }
  return saved;
}

Result<std::unique_ptr<SavedProfile>> SavedProfile::read(const std::string& path) {
  const auto failure = [&](std::string cause, std::string remedy) {
    return Error{.what = fmt::format("cannot read the profile '{}'", path),
                 .cause = std::move(cause),
                 .remedy = std::move(remedy)};
  };
  const Fd file(sys::call(SYS_open, path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY));
  if (!file) return failure(describe_errno(file.get()), "name a file that `skidless profile` has written");
  struct stat status {};
  fstat(file.get(), &status);
  const auto size = static_cast<size_t>(status.st_size);
  const auto mapping = S_ISREG(status.st_mode) && size >= sizeof(Footer)
                           ? Mapping::of_file(file.get(), size, false)
                           : std::nullopt;
  Footer footer{.magic = 0};
  if (mapping) std::memcpy(&footer, mapping->data() + size - sizeof footer, sizeof footer);
  if (footer.magic != kSavedMagic) {
    return failure("it is not from `skidless profile`, or from one that is older or was cut short",
                   "profile again, or try `perf report`");
  }
  if (footer.version > kSavedVersion)
    return failure(
        fmt::format("its format is version {}, and this skidless knows {}", footer.version, kSavedVersion),
        "use a newer skidless");

  std::unique_ptr<SavedProfile> saved;
  if (footer.compressed_size <= size - sizeof footer) {
    const std::byte* compressed = mapping->data() + size - sizeof footer - footer.compressed_size;
    const size_t plain_size = ZSTD_getFrameContentSize(compressed, footer.compressed_size);
    const std::unique_ptr<std::byte[]> plain(
        plain_size < PTRDIFF_MAX ? new (std::nothrow) std::byte[plain_size] : nullptr);
    if (plain && ZSTD_decompress(plain.get(), plain_size, compressed, footer.compressed_size) == plain_size)
      saved = decode({plain.get(), plain_size});
  }
  if (!saved)
    return failure("it is damaged, or has an event that this skidless lacks",
                   "profile again, or try `perf report`");
  return saved;
}

}  // namespace skidless::profile
