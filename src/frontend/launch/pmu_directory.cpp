#include "frontend/launch/pmu_directory.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "common/perf/service_settings.h"
#include "common/perf/system_files.h"

namespace skidless::launch {
namespace {

namespace fs = std::filesystem;

// Above this, clients do not even try. Our events need no privilege.
constexpr int kMaxParanoia = 2;

constexpr std::string_view kNameStart = "skidless-pmu-";
// This file appears once the directory is locked. So a directory that has it and is not locked has lost its
// run.
constexpr const char* kLockedMark = "locked";

Fd lock_directory(const fs::path& path) {
  Fd directory(sys::call(SYS_open, path.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
  struct stat status {};
  const bool is_ours = directory && fstat(directory.get(), &status) == 0 && status.st_uid == geteuid();
  return is_ours && flock(directory.get(), LOCK_EX | LOCK_NB) == 0 ? std::move(directory) : Fd();
}

// A run that SIGKILL ends cannot remove its own.
void remove_abandoned(const fs::path& parent) {
  std::error_code error;
  for (fs::directory_iterator entry(parent, error), end; entry != end; entry.increment(error)) {
    const fs::path& path = entry->path();
    if (!path.filename().native().starts_with(kNameStart) || !fs::exists(path / kLockedMark, error)) continue;
    if (const Fd lock = lock_directory(path)) fs::remove_all(path, error);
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
  for (const fs::directory_entry& pmu : fs::directory_iterator(perf::kRealDevicesDirectory, missing)) {
    const std::string name = pmu.path().filename();
    if (name == "cpu" || name.starts_with("cpu_") || name.starts_with("ibs_")) continue;
    fs::create_directory_symlink(fs::canonical(pmu.path()), devices / name);
  }
}

bool needs_stand_in(const perf::SystemFile& sysctl) {
  int value = 0;
  if (!(std::ifstream(fs::path(perf::kRealSysctlDirectory) / sysctl.name) >> value)) return true;
  return sysctl.name == "perf_event_paranoid" && value > kMaxParanoia;
}

void fill(const fs::path& directory, const perf::CpuModel& cpu) {
  for (const perf::SystemFile& file : perf::cpu_pmu_files(cpu))
    write_file(directory / perf::kDevicesDirectory / file.name, file.text);
  link_other_pmus(directory / perf::kDevicesDirectory);
  for (const perf::SystemFile& file : perf::sysctl_files()) {
    if (needs_stand_in(file)) write_file(directory / perf::kSysctlDirectory / file.name, file.text);
  }
  // The program may change its user.
  chmod(directory.c_str(), 0755);
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(directory)) {
    if (!entry.is_symlink() && entry.is_directory()) chmod(entry.path().c_str(), 0755);
  }
}

}  // namespace

std::optional<PmuDirectory> PmuDirectory::create(const perf::CpuModel& cpu) {
  const char* wanted = getenv("TMPDIR");
  for (const char* parent : {wanted != nullptr ? wanted : "", "/tmp", "/dev/shm"}) {
    std::string path = std::string(parent).append("/").append(kNameStart).append("XXXXXX");
    if (parent[0] != '/' || path.size() >= sizeof perf::ServiceSettings::directory) continue;
    remove_abandoned(parent);
    if (mkdtemp(path.data()) == nullptr) continue;
    PmuDirectory directory(path, lock_directory(path));
    try {
      if (directory.lock_) write_file(fs::path(path) / kLockedMark, "");
      fill(path, cpu);
      return directory;
    } catch (const std::exception&) {
      continue;  // It is full, and the next may not be.
    }
  }
  return std::nullopt;
}

PmuDirectory::~PmuDirectory() {
  std::error_code ignored;
  if (!path_.empty()) fs::remove_all(path_, ignored);
}

}  // namespace skidless::launch
