#include "cli/stand_in_folder.h"

#include <sys/stat.h>

#include <filesystem>
#include <fstream>

#include "perf/service_settings.h"
#include "perf/system_files.h"

namespace skidless::cli {
namespace {

namespace fs = std::filesystem;

// Above this, clients do not even try. Our events need no privilege.
constexpr int kMostParanoia = 2;

std::optional<std::string> make_folder() {
  const char* wanted = getenv("TMPDIR");
  for (const char* parent : {wanted != nullptr ? wanted : "", "/tmp", "/dev/shm"}) {
    std::string path = std::string(parent) + "/skidless-pmu-XXXXXX";
    if (parent[0] == '/' && path.size() < sizeof perf::ServiceSettings::folder &&
        mkdtemp(path.data()) != nullptr)
      return path;
  }
  return std::nullopt;
}

void write_file(const fs::path& path, const std::string& text) {
  fs::create_directories(path.parent_path());
  std::ofstream file;
  file.exceptions(std::ios::failbit | std::ios::badbit);
  file.open(path);
  file << text << '\n';
  file.close();
  chmod(path.c_str(), 0444);
}

// The kernel's other PMUs stay as they are. Those that count the core would count the translator.
void link_other_pmus(const fs::path& devices) {
  std::error_code missing;
  for (const fs::directory_entry& pmu : fs::directory_iterator(perf::kRealDevicesFolder, missing)) {
    const std::string name = pmu.path().filename();
    if (name == "cpu" || name.starts_with("cpu_") || name.starts_with("ibs_")) continue;
    fs::create_directory_symlink(fs::canonical(pmu.path()), devices / name);
  }
}

bool needs_stand_in(const perf::SystemFile& sysctl) {
  int value = 0;
  if (!(std::ifstream(fs::path(perf::kRealSysctlFolder) / sysctl.name) >> value)) return true;
  return sysctl.name == "perf_event_paranoid" && value > kMostParanoia;
}

void fill(const fs::path& folder, perf::Vendor vendor) {
  for (const perf::SystemFile& file : perf::cpu_pmu_files(vendor))
    write_file(folder / perf::kDevicesFolder / file.name, file.text);
  link_other_pmus(folder / perf::kDevicesFolder);
  for (const perf::SystemFile& file : perf::sysctl_files()) {
    if (needs_stand_in(file)) write_file(folder / perf::kSysctlFolder / file.name, file.text);
  }
  // The program may change its user.
  chmod(folder.c_str(), 0755);
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(folder)) {
    if (!entry.is_symlink() && entry.is_directory()) chmod(entry.path().c_str(), 0755);
  }
}

Error failure(std::string cause) {
  return {.what = "cannot write the files that describe the PMU",
          .cause = std::move(cause),
          .remedy = "set TMPDIR to a folder that you can write to"};
}

}  // namespace

Result<StandInFolder> StandInFolder::create(perf::Vendor vendor) {
  const auto path = make_folder();
  if (!path) return failure("no folder can be made in TMPDIR, /tmp or /dev/shm");
  StandInFolder folder(*path);
  try {
    fill(*path, vendor);
  } catch (const std::exception& error) {
    return failure(error.what());
  }
  return folder;
}

StandInFolder::~StandInFolder() {
  std::error_code ignored;
  if (!path_.empty()) fs::remove_all(path_, ignored);
}

}  // namespace skidless::cli
