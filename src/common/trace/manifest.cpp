#include "common/trace/manifest.h"

#include <fmt/core.h>
#include <sys/stat.h>

#include <nlohmann/json.hpp>

#include "base/hash.h"

namespace skidless::trace {
namespace {

using Json = nlohmann::json;

constexpr uint64_t kMaxSize = 256 * kMiB;
constexpr int kMaxDepth = 4;

std::string checksum_of(const Json& json) {
  const std::string text = json.dump();
  return fmt::format("{:016x}", hash_of(std::as_bytes(std::span(text))));
}

Result<> write_json(int directory, const std::string& path, const char* name, Json json) {
  json["format"] = kFormatVersion;
  json["checksum"] = checksum_of(json);
  const std::string text = json.dump(1) + '\n';
  // A reader finds all of it or none.
  const std::string partial = fmt::format("{}.partial", name);
  const Fd file(create_data_file(directory, partial));
  long error = file ? write_fully(file.get(), std::as_bytes(std::span(text)), 0) : file.get();
  if (error == 0) error = sys::call(SYS_renameat, directory, partial.c_str(), directory, name);
  if (error == 0) return {};
  sys::call(SYS_unlinkat, directory, partial.c_str(), 0);
  return Error{.what = fmt::format("cannot write '{}/{}'", path, name),
               .cause = describe_errno(error),
               .remedy = "make room there, or record elsewhere with -o"};
}

Error unreadable(const std::string& path, const char* name, std::string cause) {
  return {.what = fmt::format("the trace's file '{}/{}' is damaged", path, name),
          .cause = std::move(cause),
          .remedy = "copy the whole trace again, or record anew"};
}

Result<Json> parse(const Fd& file, const std::string& path, const char* name) {
  struct stat status {};
  sys::call(SYS_fstat, file.get(), &status);
  if (static_cast<uint64_t>(status.st_size) > kMaxSize) return unreadable(path, name, "it is far too large");
  std::string text(status.st_size, '\0');
  text.resize(std::max(sys::call(SYS_pread64, file.get(), text.data(), text.size(), 0), 0L));
  const auto shallow = [](int depth, Json::parse_event_t, Json&) {
    if (depth > kMaxDepth) throw std::length_error("too deep");
    return true;
  };
  Json json = Json::parse(text, shallow, false);
  if (!json.is_object() || !json["format"].is_number_unsigned())
    return unreadable(path, name, "it is truncated, or not skidless's JSON");
  if (const uint64_t format = json["format"]; format > kFormatVersion) {
    return Error{.what = fmt::format("cannot read the trace's file '{}/{}'", path, name),
                 .cause = fmt::format("it has the newer format {}, and this skidless reads up to format {}",
                                      format, kFormatVersion),
                 .remedy = "use the skidless that recorded it, or a newer one"};
  }
  const Json checksum = json["checksum"];
  json.erase("checksum");
  if (checksum != checksum_of(json)) return unreadable(path, name, "it fails its checksum");
  return json;
}

// Gives nothing if there is no such file.
template <typename T, typename Convert>
Result<std::optional<T>> read_json(int directory, const std::string& path, const char* name,
                                   Convert convert) {
  const auto file = open_data_file(directory, name);
  if (!file && file.error() == -ENOENT) return std::optional<T>();
  if (!file)
    return unreadable(path, name, fmt::format("it cannot be opened: {}", describe_errno(file.error())));
  try {
    const auto json = parse(*file, path, name);
    if (!json) return json.error();
    return std::optional<T>(convert(*json));
  } catch (const std::exception&) {
    return unreadable(path, name, "it lacks something, or has a value of the wrong kind");
  }
}

}  // namespace

Result<> write_manifest(int directory, const std::string& path, const Manifest& manifest) {
  Json json{{"recorder", manifest.recorder},     {"command", manifest.command},
            {"started", manifest.started},       {"cpu", manifest.portable_cpu ? "portable" : "host"},
            {"extensions", manifest.extensions}, {"instruction_rules", manifest.instruction_rules}};
  if (manifest.chaos_seed) json["chaos_seed"] = *manifest.chaos_seed;
  return write_json(directory, path, kManifestName, std::move(json));
}

Result<> write_summary(int directory, const std::string& path, const Summary& summary) {
  return write_json(directory, path, kSummaryName,
                    {{"exit_status", summary.exit_status},
                     {"signal", summary.signal},
                     {"failure", summary.failure},
                     {"warnings", summary.warnings},
                     {"sizes", summary.sizes},
                     {"killed_for", summary.killed_for}});
}

Result<Manifest> read_manifest(int directory, const std::string& path) {
  auto read = read_json<Manifest>(directory, path, kManifestName, [](const Json& json) {
    Manifest manifest{json.at("recorder"), json.at("command"), json.at("started"),
                      json.at("cpu") == "portable", json.at("extensions")};
    if (json.contains("chaos_seed")) manifest.chaos_seed = json["chaos_seed"].get<uint64_t>();
    manifest.instruction_rules = json.value("instruction_rules", manifest.instruction_rules);
    return manifest;
  });
  if (!read) return read.error();
  if (std::optional<Manifest>& manifest = *read) return std::move(*manifest);
  return Error{.what = fmt::format("'{}' is not a trace", path),
               .cause = fmt::format("it has no {}", kManifestName),
               .remedy = "name a directory that `skidless record` wrote"};
}

Result<std::optional<Summary>> read_summary(int directory, const std::string& path) {
  return read_json<Summary>(directory, path, kSummaryName, [](const Json& json) {
    return Summary{json.at("exit_status"), json.at("signal"), json.at("failure"),
                   json.at("warnings"),    json.at("sizes"),  json.at("killed_for")};
  });
}

}  // namespace skidless::trace
