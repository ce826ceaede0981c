#include "runtime/guest/overlay/path_arguments.h"

#include <sys/fanotify.h>
#include <sys/inotify.h>
#include <sys/mount.h>

#include "common/abi/syscalls.h"

namespace skidless::guest {
namespace {

// Newer than Debian 12's headers.
constexpr long kSysSetxattrat = 463;
constexpr long kSysGetxattrat = 464;
constexpr long kSysListxattrat = 465;
constexpr long kSysRemovexattrat = 466;
constexpr long kSysOpenTreeAttr = 467;
constexpr long kSysFileGetattr = 468;
constexpr long kSysFileSetattr = 469;

}  // namespace

std::array<PathArgument, 2> path_arguments(const Syscall& call) {
  const auto plain = [](int index, bool follows) { return PathArgument{index, AT_FDCWD, follows}; };
  const auto at = [&](int index, bool follows) {
    return PathArgument{index, static_cast<int>(call.args[index - 1]), follows};
  };
  const auto lacks = [&](int index, uint32_t flag = AT_SYMLINK_NOFOLLOW) {
    return (call.args[index] & flag) == 0;
  };
  switch (call.number) {
    case SYS_stat:
    case SYS_statfs:
    case SYS_access:
    case SYS_chdir:
    case SYS_chroot:
    case SYS_chmod:
    case SYS_chown:
    case SYS_truncate:
    case SYS_utime:
    case SYS_utimes:
    case SYS_getxattr:
    case SYS_setxattr:
    case SYS_listxattr:
    case SYS_removexattr: return {plain(0, true)};
    case SYS_lstat:
    case SYS_readlink:
    case SYS_lchown:
    case SYS_mkdir:
    case SYS_mknod:
    case SYS_rmdir:
    case SYS_unlink:
    case SYS_lgetxattr:
    case SYS_lsetxattr:
    case SYS_llistxattr:
    case SYS_lremovexattr: return {plain(0, false)};
    case SYS_faccessat:
    case SYS_fchmodat:
    case SYS_futimesat: return {at(1, true)};
    case SYS_readlinkat:
    case SYS_mkdirat:
    case SYS_mknodat:
    case SYS_unlinkat: return {at(1, false)};
    case SYS_statx:
    case SYS_open_tree:
    case SYS_mount_setattr:
    case kSysOpenTreeAttr:
    case kSysSetxattrat:
    case kSysGetxattrat:
    case kSysListxattrat:
    case kSysRemovexattrat: return {at(1, lacks(2))};
    case SYS_newfstatat:
    case SYS_faccessat2:
    case SYS_utimensat:
    case abi::kSysFchmodat2: return {at(1, lacks(3))};
    case SYS_fchownat:
    case kSysFileGetattr:
    case kSysFileSetattr: return {at(1, lacks(4))};
    case SYS_name_to_handle_at: return {at(1, !lacks(4, AT_SYMLINK_FOLLOW))};
    case SYS_inotify_add_watch: return {plain(1, lacks(2, IN_DONT_FOLLOW))};
    case SYS_fanotify_mark: return {at(4, lacks(1, FAN_MARK_DONT_FOLLOW))};
    case SYS_umount2: return {plain(0, lacks(1, UMOUNT_NOFOLLOW))};
    case SYS_mount: return {plain(1, true), lacks(3, MS_BIND | MS_MOVE) ? PathArgument{} : plain(0, true)};
    // A new link's target is only text.
    case SYS_symlink: return {plain(1, false)};
    case SYS_symlinkat: return {at(2, false)};
    case SYS_link:
    case SYS_rename: return {plain(0, false), plain(1, false)};
    case SYS_linkat: return {at(1, !lacks(4, AT_SYMLINK_FOLLOW)), at(3, false)};
    case SYS_renameat:
    case SYS_renameat2: return {at(1, false), at(3, false)};
    default: return {};
  }
}

}  // namespace skidless::guest
