#include "frontend/launch/pmu_directory.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "common/perf/service_settings.h"
#include "common/perf/system_files.h"

namespace skidless::cli {
namespace {

namespace fs = std::filesystem;

// Above this, clients do not even try. Our events need no privilege.
constexpr int kMostParanoia = 2;

constexpr std::string_view kNameStart = "skidless-pmu-";
// This file appears once the folder is locked. So a folder that has it and is not locked has lost its run.
constexpr const char* kLockedMark = "locked";

Fd lock_folder(const fs::path& path) {
  Fd folder(sys::call(SYS_open, path.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
  struct stat status {};
  const bool is_ours = folder && fstat(folder.get(), &status) == 0 && status.st_uid == geteuid();
  return is_ours && flock(folder.get(), LOCK_EX | LOCK_NB) == 0 ? std::move(folder) : Fd();
}

// A run that SIGKILL ends cannot remove its own.
void remove_abandoned(const fs::path& parent) {
  std::error_code error;
  for (fs::directory_iterator entry(parent, error), end; entry != end; entry.increment(error)) {
    const fs::path& path = entry->path();
    if (!path.filename().native().starts_with(kNameStart) || !fs::exists(path / kLockedMark, error)) continue;
    if (const Fd lock = lock_folder(path)) fs::remove_all(path, error);
  }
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

void fill(const fs::path& folder, const perf::CpuModel& cpu) {
  for (const perf::SystemFile& file : perf::cpu_pmu_files(cpu))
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

}  // namespace

std::optional<StandInFolder> StandInFolder::create(const perf::CpuModel& cpu) {
  const char* wanted = getenv("TMPDIR");
  for (const char* parent : {wanted != nullptr ? wanted : "", "/tmp", "/dev/shm"}) {
    std::string path = std::string(parent).append("/").append(kNameStart).append("XXXXXX");
    if (parent[0] != '/' || path.size() >= sizeof perf::ServiceSettings::folder) continue;
    remove_abandoned(parent);
    if (mkdtemp(path.data()) == nullptr) continue;
    StandInFolder folder(path, lock_folder(path));
    try {
      if (folder.lock_) write_file(fs::path(path) / kLockedMark, "");
      fill(path, cpu);
      return folder;
    } catch (const std::exception&) {
      continue;  // It is full, and the next may not be.
    }
  }
  return std::nullopt;
}

StandInFolder::~StandInFolder() {
  std::error_code ignored;
  if (!path_.empty()) fs::remove_all(path_, ignored);
}

}  // namespace skidless::cli
