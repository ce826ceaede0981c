// Directories are listed in the order of their names. A listing reads the whole directory at its start, so
// deleting entries on the way skips none. An entry's offset is its place in that listing.
#include <dirent.h>
#include <unistd.h>

#include <cstring>

#include "base/read_all.h"
#include "runtime/guest/overlay/resolver.h"
#include "runtime/tools/hermetic/files/virtual_files.h"
#include "runtime/tools/hermetic/syscalls/groups.h"

namespace skidless::hermetic {
namespace {

constexpr size_t kNameOffset = offsetof(dirent64, d_name);

void apply_overlay(const Caller& caller, int fd, std::vector<Listing::Entry>& entries) {
  const guest::SystemPath directory = guest::resolve(caller.thread, fd, "", false).place;
  if (directory.name.empty()) return;
  for (Listing::Entry& entry : entries) entry.name = listed_name(caller, directory, entry.name);
  std::erase_if(entries, [](const Listing::Entry& entry) { return entry.name.empty(); });
}

// The older call has the type in the record's last byte, and so the name one byte sooner.
std::string record_of(const Listing::Entry& entry, uint64_t inode, size_t next, bool is_old) {
  const size_t size = align_up(kNameOffset + entry.name.size() + 1, alignof(dirent64));
  const dirent64 head{inode, static_cast<off_t>(next), static_cast<uint16_t>(size), entry.type};
  std::string record(reinterpret_cast<const char*>(&head), is_old ? kNameOffset - 1 : kNameOffset);
  record.append(entry.name).resize(size);
  if (is_old) record.back() = static_cast<char>(entry.type);
  return record;
}

long read_all(const Caller& caller, int fd, std::vector<Listing::Entry>& entries) {
  const long error = for_each_directory_entry(
      [&](char* buffer, size_t size) {
        return caller.forward({SYS_getdents64, {sys::word(fd), sys::word(buffer), size}});
      },
      [&](const DirectoryEntry& entry) {
        entries.push_back({std::string(entry.name), entry.inode, entry.type});
      });
  apply_overlay(caller, fd, entries);
  std::ranges::sort(entries, {}, [](const Listing::Entry& entry) {
    return std::pair<bool, const std::string&>(entry.name != "." && entry.name != "..", entry.name);
  });
  return error;
}

long list(const Caller& caller, const Syscall& call) {
  const auto fd = static_cast<int>(call.args[0]);
  struct stat directory {};
  if (sys::call(SYS_fstat, fd, &directory) < 0 || !S_ISDIR(directory.st_mode)) return caller.forward(call);
  auto held = caller.context.listings.get(fd);
  if (!held) caller.context.listings.set(fd, held = std::make_shared<Listing>());
  Listing& listing = *held;
  if (listing.device != directory.st_dev || listing.inode != directory.st_ino ||
      sys::call(SYS_lseek, fd, 0, SEEK_CUR) == 0) {
    listing = {directory.st_dev, directory.st_ino};
    if (const long error = read_all(caller, fd, listing.entries); error < 0) return error;
  }
  std::string records;
  size_t next = listing.next;
  for (; next < listing.entries.size(); next++) {
    const Listing::Entry& entry = listing.entries[next];
    const std::string record = record_of(entry, caller.run.files.shown_inode(directory.st_dev, entry.inode),
                                         next + 1, call.number == SYS_getdents);
    if (records.size() + record.size() > static_cast<uint32_t>(call.args[2])) break;
    records += record;
  }
  if (records.empty() && next < listing.entries.size()) return -EINVAL;
  if (store(call.args[1], records.data(), records.size()) < 0) return -EFAULT;
  listing.next = next;
  return static_cast<long>(records.size());
}

long seek(const Caller& caller, const Syscall& call) {
  const auto listing = caller.context.listings.get(call.args[0]);
  const auto offset = static_cast<long>(call.args[1]);
  const auto whence = static_cast<int>(call.args[2]);
  if (!listing || whence > SEEK_CUR) return caller.forward(call);
  const long place = offset + (whence == SEEK_CUR ? static_cast<long>(listing->next) : 0);
  if (place < 0) return -EINVAL;
  listing->next = place;
  return place == 0 ? caller.forward({SYS_lseek, {call.args[0], 0, SEEK_SET}}) : place;
}

}  // namespace

Answer listing_syscall(const Caller& caller, const Syscall& call) {
  if (call.number == SYS_getdents64 || call.number == SYS_getdents) return list(caller, call);
  return call.number == SYS_lseek ? Answer{seek(caller, call)} : std::nullopt;
}

}  // namespace skidless::hermetic
