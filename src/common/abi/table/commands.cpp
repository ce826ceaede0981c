// The commands of the calls that have them. A bare number is one that Debian 12's headers lack.
#include <asm/prctl.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <linux/if_packet.h>
#include <linux/keyctl.h>
#include <linux/seccomp.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <netinet/udp.h>
#include <sys/mman.h>
#include <sys/msg.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/sem.h>
#include <sys/shm.h>

#include "common/abi/table/words.h"

#define LEVEL(level) option_key(level, kAnyOption), #level
#define OPTION(level, option) option_key(level, option), #option

namespace skidless::abi {
namespace {

using enum RefusalReason;

constexpr uint16_t kMaxSemaphores = 32000;

constexpr auto kFcntl = sorted({
    {SKIDLESS_NAMED(F_DUPFD), {kInt}},
    {SKIDLESS_NAMED(F_DUPFD_CLOEXEC), {kInt}},
    {SKIDLESS_NAMED(F_SETOWN), {kPid}},
    {SKIDLESS_NAMED(F_SETLEASE), {kInt}},
    {SKIDLESS_NAMED(F_SETPIPE_SZ), {kInt}},
    {1027, "F_DUPFD_QUERY", {kInt}},
    {SKIDLESS_NAMED(F_SETFD), {kHex}},
    {SKIDLESS_NAMED(F_SETFL), {kHex}},
    {SKIDLESS_NAMED(F_NOTIFY), {kHex}},
    {SKIDLESS_NAMED(F_ADD_SEALS), {kHex}},
    {SKIDLESS_NAMED(F_SETSIG), {kSignal}},
    {SKIDLESS_NAMED(F_GETFD)},
    {SKIDLESS_NAMED(F_GETFL)},
    {SKIDLESS_NAMED(F_GETOWN)},
    {SKIDLESS_NAMED(F_GETSIG)},
    {SKIDLESS_NAMED(F_GETLEASE)},
    {SKIDLESS_NAMED(F_GETPIPE_SZ)},
    {SKIDLESS_NAMED(F_GET_SEALS)},
    {1028, "F_CREATED_QUERY"},
    {SKIDLESS_NAMED(F_GETLK), {changed(32)}},
    {SKIDLESS_NAMED(F_OFD_GETLK), {changed(32)}},
    {SKIDLESS_NAMED(F_SETLK), {kIn}},
    {SKIDLESS_NAMED(F_OFD_SETLK), {kIn}},
    {SKIDLESS_NAMED(F_SETOWN_EX), {kIn}},
    {SKIDLESS_NAMED(F_SET_RW_HINT), {kIn}},
    {SKIDLESS_NAMED(F_SETLKW), {kIn}, kMayWait},
    {SKIDLESS_NAMED(F_OFD_SETLKW), {kIn}, kMayWait},
    {SKIDLESS_NAMED(F_GETOWN_EX), {out(8)}},
    {17, "F_GETOWNER_UIDS", {out(8)}},
    {SKIDLESS_NAMED(F_GET_RW_HINT), {out(8)}},
});

constexpr auto kPrctl = sorted({
    {SKIDLESS_NAMED(PR_SET_NAME), {kIn}},
    {SKIDLESS_NAMED(PR_GET_NAME), {out(16)}},
    {SKIDLESS_NAMED(PR_SET_PDEATHSIG), {kSignal}},
    {SKIDLESS_NAMED(PR_GET_PDEATHSIG), {out(4)}},
    {SKIDLESS_NAMED(PR_GET_TSC), {out(4)}},
    {SKIDLESS_NAMED(PR_GET_CHILD_SUBREAPER), {out(4)}},
    {SKIDLESS_NAMED(PR_GET_TID_ADDRESS), {out(8)}},
    {SKIDLESS_NAMED(PR_GET_DUMPABLE)},
    {SKIDLESS_NAMED(PR_GET_KEEPCAPS)},
    {SKIDLESS_NAMED(PR_GET_TIMING)},
    {SKIDLESS_NAMED(PR_GET_SECCOMP)},
    {SKIDLESS_NAMED(PR_GET_SECUREBITS)},
    {SKIDLESS_NAMED(PR_GET_TIMERSLACK)},
    {SKIDLESS_NAMED(PR_TASK_PERF_EVENTS_DISABLE)},
    {SKIDLESS_NAMED(PR_TASK_PERF_EVENTS_ENABLE)},
    {SKIDLESS_NAMED(PR_MCE_KILL_GET)},
    {SKIDLESS_NAMED(PR_GET_NO_NEW_PRIVS)},
    {SKIDLESS_NAMED(PR_GET_THP_DISABLE)},
    {SKIDLESS_NAMED(PR_GET_IO_FLUSHER)},
    {66, "PR_GET_MDWE"},
    {68, "PR_GET_MEMORY_MERGE"},
    {SKIDLESS_NAMED(PR_SET_DUMPABLE), {kLong}},
    {SKIDLESS_NAMED(PR_SET_KEEPCAPS), {kLong}},
    {SKIDLESS_NAMED(PR_SET_TIMING), {kLong}},
    {SKIDLESS_NAMED(PR_CAPBSET_READ), {kLong}},
    {SKIDLESS_NAMED(PR_CAPBSET_DROP), {kLong}},
    {SKIDLESS_NAMED(PR_SET_SECUREBITS), {kLong}},
    {SKIDLESS_NAMED(PR_SET_TIMERSLACK), {kLong}},
    {SKIDLESS_NAMED(PR_SET_PTRACER), {kPid}},
    {SKIDLESS_NAMED(PR_SET_CHILD_SUBREAPER), {kLong}},
    {SKIDLESS_NAMED(PR_SET_NO_NEW_PRIVS), {kLong}},
    {SKIDLESS_NAMED(PR_SET_THP_DISABLE), {kLong}},
    {SKIDLESS_NAMED(PR_GET_SPECULATION_CTRL), {kLong}},
    {SKIDLESS_NAMED(PR_SET_IO_FLUSHER), {kLong}},
    {67, "PR_SET_MEMORY_MERGE", {kLong}},
    {77, "PR_TIMER_CREATE_RESTORE_IDS", {kLong}},
    {SKIDLESS_NAMED(PR_MCE_KILL), {kLong, kLong}},
    {SKIDLESS_NAMED(PR_CAP_AMBIENT), {kLong, kLong}},
    {SKIDLESS_NAMED(PR_SET_SPECULATION_CTRL), {kLong, kLong}},
    {78, "PR_FUTEX_HASH", {kLong, kLong}},
    {SKIDLESS_NAMED(PR_SET_SECCOMP), {kLong, kIn}},
    {SKIDLESS_NAMED(PR_SET_VMA), {kLong, kIn, kSize, kIn}},
    {SKIDLESS_NAMED(PR_SET_MM), {kInt, changed(4) | Arg::InPlace | Arg::Lenient, kSize}},
    {SKIDLESS_NAMED(PR_SCHED_CORE), {kInt, kPid, kInt, changed(8) | Arg::Lenient}},
    {0x4155'5856, "PR_GET_AUXV", {filled(counted_by(2)), kSize}},
    {SKIDLESS_NAMED(PR_SET_TSC), {kInt}},
});

constexpr auto kArchPrctl = sorted({
    {SKIDLESS_NAMED(ARCH_SET_FS), {kIn}},
    {SKIDLESS_NAMED(ARCH_SET_GS), {kIn}},
    {SKIDLESS_NAMED(ARCH_GET_FS), {out(8)}},
    {SKIDLESS_NAMED(ARCH_GET_GS), {out(8)}},
    {SKIDLESS_NAMED(ARCH_GET_XCOMP_SUPP), {out(8)}},
    {SKIDLESS_NAMED(ARCH_GET_XCOMP_PERM), {out(8)}},
    {0x4001, "ARCH_GET_UNTAG_MASK", {out(8)}},
    {0x4003, "ARCH_GET_MAX_TAG_BITS", {out(8)}},
    {0x5005, "ARCH_SHSTK_STATUS", {out(8)}},
    {SKIDLESS_NAMED(ARCH_GET_CPUID)},
    {SKIDLESS_NAMED(ARCH_REQ_XCOMP_PERM), {kInt}, kNeverWaits, refused(ChangesProcessor, EINVAL)},
    {0x4002, "ARCH_ENABLE_TAGGED_ADDR", {kInt}, kNeverWaits, refused(ChangesProcessor, EINVAL)},
    {0x3001, "ARCH_CET_STATUS", {changed(24) | Arg::Lenient}},
    {0x5002, "ARCH_SHSTK_DISABLE", {kHex}},
    {0x5003, "ARCH_SHSTK_LOCK", {kHex}},
});

constexpr auto kFutex = sorted({
    {SKIDLESS_NAMED(FUTEX_WAIT), {kInt, kIn}, kMayWait},
    {SKIDLESS_NAMED(FUTEX_WAIT_BITSET), {kInt, kIn, kIn, kHex}, kMayWait},
    {SKIDLESS_NAMED(FUTEX_WAKE), {kInt}},
    {SKIDLESS_NAMED(FUTEX_WAKE_BITSET), {kInt, kIn, kIn, kHex}},
    {SKIDLESS_NAMED(FUTEX_REQUEUE), {kInt, kInt, kIn}},
    {SKIDLESS_NAMED(FUTEX_CMP_REQUEUE), {kInt, kInt, kIn, kInt}},
    {SKIDLESS_NAMED(FUTEX_WAKE_OP), {kInt, kInt, changed(4) | Arg::InPlace, kHex}},
    {SKIDLESS_NAMED(FUTEX_LOCK_PI), {}, kNeverWaits, kLeftToRecorder},
    {SKIDLESS_NAMED(FUTEX_LOCK_PI2), {}, kNeverWaits, kLeftToRecorder},
    {SKIDLESS_NAMED(FUTEX_TRYLOCK_PI), {}, kNeverWaits, kLeftToRecorder},
    {SKIDLESS_NAMED(FUTEX_UNLOCK_PI), {}, kNeverWaits, kLeftToRecorder},
    {SKIDLESS_NAMED(FUTEX_WAIT_REQUEUE_PI), {}, kNeverWaits, kLeftToRecorder},
    {SKIDLESS_NAMED(FUTEX_CMP_REQUEUE_PI), {}, kNeverWaits, kLeftToRecorder},
});

constexpr auto kPtrace = sorted({
    {SKIDLESS_NAMED(PTRACE_TRACEME)},
    {SKIDLESS_NAMED(PTRACE_ATTACH)},
    {SKIDLESS_NAMED(PTRACE_SEIZE)},
    {SKIDLESS_NAMED(PTRACE_DETACH)},
    {SKIDLESS_NAMED(PTRACE_CONT)},
    {SKIDLESS_NAMED(PTRACE_KILL)},
    {SKIDLESS_NAMED(PTRACE_INTERRUPT)},
    {SKIDLESS_NAMED(PTRACE_LISTEN)},
    {SKIDLESS_NAMED(PTRACE_SETOPTIONS)},
    {SKIDLESS_NAMED(PTRACE_PEEKTEXT), {kPid, kIn, out(8)}},
    {SKIDLESS_NAMED(PTRACE_PEEKDATA), {kPid, kIn, out(8)}},
    {SKIDLESS_NAMED(PTRACE_PEEKUSER), {kPid, kIn, out(8)}},
    {SKIDLESS_NAMED(PTRACE_GETEVENTMSG), {kPid, kIn, out(8)}},
    {SKIDLESS_NAMED(PTRACE_GETSIGMASK), {kPid, kIn, out(8)}},
    {SKIDLESS_NAMED(PTRACE_GETREGS), {kPid, kIn, out(216)}},
    {SKIDLESS_NAMED(PTRACE_GETFPREGS), {kPid, kIn, out(512)}},
    {SKIDLESS_NAMED(PTRACE_GETREGSET), {kPid, kInt, indirect(8, Extent::Word)}},
    {SKIDLESS_NAMED(PTRACE_GETSIGINFO), {kPid, kIn, out(128)}},
    {SKIDLESS_NAMED(PTRACE_POKETEXT), {}, kNeverWaits, refused(WritesElsewhere, EIO)},
    {SKIDLESS_NAMED(PTRACE_POKEDATA), {}, kNeverWaits, refused(WritesElsewhere, EIO)},
    {SKIDLESS_NAMED(PTRACE_POKEUSER), {}, kNeverWaits, refused(WritesElsewhere, EIO)},
    {SKIDLESS_NAMED(PTRACE_SETREGS), {}, kNeverWaits, refused(WritesElsewhere, EIO)},
    {SKIDLESS_NAMED(PTRACE_SETFPREGS), {}, kNeverWaits, refused(WritesElsewhere, EIO)},
    {SKIDLESS_NAMED(PTRACE_SETREGSET), {}, kNeverWaits, refused(WritesElsewhere, EIO)},
});

constexpr auto kSeccomp = sorted({
    {SKIDLESS_NAMED(SECCOMP_SET_MODE_STRICT)},
    {SKIDLESS_NAMED(SECCOMP_SET_MODE_FILTER), {kHex, kIn}},
    {SKIDLESS_NAMED(SECCOMP_GET_ACTION_AVAIL), {kHex, kIn}},
    {SKIDLESS_NAMED(SECCOMP_GET_NOTIF_SIZES), {kHex, out(6)}},
});

constexpr auto kMadvise = sorted({
    {SKIDLESS_NAMED(MADV_NORMAL)},         {SKIDLESS_NAMED(MADV_RANDOM)},
    {SKIDLESS_NAMED(MADV_SEQUENTIAL)},     {SKIDLESS_NAMED(MADV_WILLNEED)},
    {SKIDLESS_NAMED(MADV_DONTNEED)},       {SKIDLESS_NAMED(MADV_DONTNEED_LOCKED)},
    {SKIDLESS_NAMED(MADV_REMOVE)},         {SKIDLESS_NAMED(MADV_DONTFORK)},
    {SKIDLESS_NAMED(MADV_DOFORK)},         {SKIDLESS_NAMED(MADV_WIPEONFORK)},
    {SKIDLESS_NAMED(MADV_KEEPONFORK)},     {SKIDLESS_NAMED(MADV_MERGEABLE)},
    {SKIDLESS_NAMED(MADV_UNMERGEABLE)},    {SKIDLESS_NAMED(MADV_HUGEPAGE)},
    {SKIDLESS_NAMED(MADV_NOHUGEPAGE)},     {SKIDLESS_NAMED(MADV_DONTDUMP)},
    {SKIDLESS_NAMED(MADV_DODUMP)},         {SKIDLESS_NAMED(MADV_COLD)},
    {SKIDLESS_NAMED(MADV_PAGEOUT)},        {SKIDLESS_NAMED(MADV_POPULATE_READ)},
    {SKIDLESS_NAMED(MADV_POPULATE_WRITE)}, {25, "MADV_COLLAPSE"},
    {SKIDLESS_NAMED(MADV_FREE)},  // the recorder makes it MADV_DONTNEED
    {102, "MADV_GUARD_INSTALL"},           {103, "MADV_GUARD_REMOVE"},
});

constexpr auto kShmctl = sorted({
    {SKIDLESS_NAMED(IPC_RMID)},
    {SKIDLESS_NAMED(IPC_SET)},
    {SKIDLESS_NAMED(SHM_LOCK)},
    {SKIDLESS_NAMED(SHM_UNLOCK)},
    {SKIDLESS_NAMED(IPC_STAT), {out(112)}},
    {SKIDLESS_NAMED(SHM_STAT), {out(112)}},
    {SKIDLESS_NAMED(SHM_STAT_ANY), {out(112)}},
    {SKIDLESS_NAMED(IPC_INFO), {out(72)}},
    {SKIDLESS_NAMED(SHM_INFO), {out(48)}},
});

constexpr auto kSemctl = sorted({
    {SKIDLESS_NAMED(IPC_RMID)},
    {SKIDLESS_NAMED(IPC_SET)},
    {SKIDLESS_NAMED(GETPID)},
    {SKIDLESS_NAMED(GETVAL)},
    {SKIDLESS_NAMED(GETNCNT)},
    {SKIDLESS_NAMED(GETZCNT)},
    {SKIDLESS_NAMED(SETVAL)},
    {SKIDLESS_NAMED(SETALL)},
    {SKIDLESS_NAMED(IPC_STAT), {out(104)}},
    {SKIDLESS_NAMED(SEM_STAT), {out(104)}},
    {SKIDLESS_NAMED(SEM_STAT_ANY), {out(104)}},
    {SKIDLESS_NAMED(IPC_INFO), {out(40)}},
    {SKIDLESS_NAMED(SEM_INFO), {out(40)}},
    {SKIDLESS_NAMED(GETALL), {changed(kMaxSemaphores * 2) | Arg::Lenient}},
});

constexpr auto kMsgctl = sorted({
    {SKIDLESS_NAMED(IPC_RMID)},
    {SKIDLESS_NAMED(IPC_SET)},
    {SKIDLESS_NAMED(IPC_STAT), {out(120)}},
    {SKIDLESS_NAMED(MSG_STAT), {out(120)}},
    {SKIDLESS_NAMED(MSG_STAT_ANY), {out(120)}},
    {SKIDLESS_NAMED(IPC_INFO), {out(32)}},
    {SKIDLESS_NAMED(MSG_INFO), {out(32)}},
});

constexpr auto kKeyctl = sorted({
    {SKIDLESS_NAMED(KEYCTL_GET_KEYRING_ID)},
    {SKIDLESS_NAMED(KEYCTL_JOIN_SESSION_KEYRING)},
    {SKIDLESS_NAMED(KEYCTL_UPDATE)},
    {SKIDLESS_NAMED(KEYCTL_REVOKE)},
    {SKIDLESS_NAMED(KEYCTL_CHOWN)},
    {SKIDLESS_NAMED(KEYCTL_SETPERM)},
    {SKIDLESS_NAMED(KEYCTL_CLEAR)},
    {SKIDLESS_NAMED(KEYCTL_LINK)},
    {SKIDLESS_NAMED(KEYCTL_UNLINK)},
    {SKIDLESS_NAMED(KEYCTL_SEARCH)},
    {SKIDLESS_NAMED(KEYCTL_SET_REQKEY_KEYRING)},
    {SKIDLESS_NAMED(KEYCTL_SET_TIMEOUT)},
    {SKIDLESS_NAMED(KEYCTL_INVALIDATE)},
    {SKIDLESS_NAMED(KEYCTL_GET_PERSISTENT)},
    {SKIDLESS_NAMED(KEYCTL_MOVE)},
    {SKIDLESS_NAMED(KEYCTL_DESCRIBE), {kInt, filled(counted_by(3)) | Arg::HasHoles, kSize}},
    {SKIDLESS_NAMED(KEYCTL_READ), {kInt, filled(counted_by(3)) | Arg::HasHoles, kSize}},
    {SKIDLESS_NAMED(KEYCTL_GET_SECURITY), {kInt, filled(counted_by(3)) | Arg::HasHoles, kSize}},
    {SKIDLESS_NAMED(KEYCTL_CAPABILITIES), {out(counted_by(2)), kSize}},
});

constexpr auto kSyslog = sorted({
    {0, "SYSLOG_ACTION_CLOSE"},
    {1, "SYSLOG_ACTION_OPEN"},
    {2, "SYSLOG_ACTION_READ", {filled(counted_by(2)), kInt}, kMayWait},
    {3, "SYSLOG_ACTION_READ_ALL", {filled(counted_by(2)), kInt}},
    {4, "SYSLOG_ACTION_READ_CLEAR", {filled(counted_by(2)), kInt}},
    {5, "SYSLOG_ACTION_CLEAR"},
    {6, "SYSLOG_ACTION_CONSOLE_OFF"},
    {7, "SYSLOG_ACTION_CONSOLE_ON"},
    {8, "SYSLOG_ACTION_CONSOLE_LEVEL"},
    {9, "SYSLOG_ACTION_SIZE_UNREAD"},
    {10, "SYSLOG_ACTION_SIZE_BUFFER"},
});

constexpr RefusalRule kUndescribedOption = refused(Undescribed, ENOPROTOOPT);

// The refused options write beyond their length word, or through addresses inside their value.
constexpr auto kGetsockopt = sorted({
    {LEVEL(SOL_SOCKET)},
    {LEVEL(SOL_IP)},
    {LEVEL(SOL_IPV6)},
    {LEVEL(SOL_TCP)},
    {LEVEL(SOL_UDP)},
    {LEVEL(SOL_RAW)},
    {LEVEL(SOL_ICMPV6)},
    {LEVEL(SOL_PACKET)},
    {LEVEL(SOL_NETLINK)},
    {LEVEL(SOL_TLS)},
    {OPTION(SOL_TCP, TCP_ZEROCOPY_RECEIVE), {}, kNeverWaits, refused(ChangesPages, ENOPROTOOPT)},
    {OPTION(SOL_SOCKET, SO_GET_FILTER), {}, kNeverWaits, kUndescribedOption},
    {OPTION(SOL_IP, IP_MSFILTER), {}, kNeverWaits, kUndescribedOption},
    {OPTION(SOL_IP, MCAST_MSFILTER), {}, kNeverWaits, kUndescribedOption},
    {OPTION(SOL_IPV6, MCAST_MSFILTER), {}, kNeverWaits, kUndescribedOption},
    {option_key(SOL_IP, 129), "EBT_SO_GET_ENTRIES", {}, kNeverWaits, kUndescribedOption},
    {option_key(SOL_IP, 131), "EBT_SO_GET_INIT_ENTRIES", {}, kNeverWaits, kUndescribedOption},
});

// Replacing a firewall table writes the old one's counters through an address inside the value.
constexpr auto kSetsockopt = sorted({
    {option_key(kAnyOption, kAnyOption), ""},
    {OPTION(SOL_PACKET, PACKET_RX_RING), {}, kNeverWaits, refused(WritesLater, ENOPROTOOPT)},
    {OPTION(SOL_PACKET, PACKET_TX_RING), {}, kNeverWaits, refused(WritesLater, ENOPROTOOPT)},
    {LEVEL(SOL_XDP), {}, kNeverWaits, refused(WritesLater, ENOPROTOOPT)},
    {option_key(SOL_IP, 64), "IPT_SO_SET_REPLACE", {}, kNeverWaits, kUndescribedOption},
    {option_key(SOL_IPV6, 64), "IP6T_SO_SET_REPLACE", {}, kNeverWaits, kUndescribedOption},
    {option_key(SOL_IP, 96), "ARPT_SO_SET_REPLACE", {}, kNeverWaits, kUndescribedOption},
    {option_key(SOL_IP, 128), "EBT_SO_SET_ENTRIES", {}, kNeverWaits, kUndescribedOption},
});

template <size_t Index, uint32_t Mask = UINT32_MAX>
uint64_t nth_argument(const sys::Args& args) {
  return args[Index] & Mask;
}

uint64_t socket_option(const sys::Args& args) { return option_key(args[1], args[2]); }

template <const auto& Table>
std::span<const Row> rows() {
  return Table;
}

constexpr Family kFamilies[] = {
    {SYS_futex, "futex operation", 1, ENOSYS, nth_argument<1, static_cast<uint32_t>(FUTEX_CMD_MASK)>,
     rows<kFutex>},
    {SYS_fcntl, "fcntl command", 1, EINVAL, nth_argument<1>, rows<kFcntl>},
    {SYS_ioctl, "ioctl", 1, ENOTTY, nth_argument<1>, ioctl_rows},
    {SYS_madvise, "madvise advice", 2, EINVAL, nth_argument<2>, rows<kMadvise>},
    {SYS_prctl, "prctl option", 0, EINVAL, nth_argument<0>, rows<kPrctl>},
    {SYS_arch_prctl, "arch_prctl option", 0, EINVAL, nth_argument<0>, rows<kArchPrctl>},
    {SYS_getsockopt, "getsockopt option", 2, ENOPROTOOPT, socket_option, rows<kGetsockopt>},
    {SYS_setsockopt, "setsockopt option", 2, ENOPROTOOPT, socket_option, rows<kSetsockopt>},
    {SYS_ptrace, "ptrace request", 0, EIO, nth_argument<0>, rows<kPtrace>},
    {SYS_seccomp, "seccomp operation", 0, EINVAL, nth_argument<0>, rows<kSeccomp>},
    {SYS_shmctl, "shmctl command", 1, EINVAL, nth_argument<1>, rows<kShmctl>},
    {SYS_semctl, "semctl command", 2, EINVAL, nth_argument<2>, rows<kSemctl>},
    {SYS_msgctl, "msgctl command", 1, EINVAL, nth_argument<1>, rows<kMsgctl>},
    {SYS_keyctl, "keyctl operation", 0, EOPNOTSUPP, nth_argument<0>, rows<kKeyctl>},
    {SYS_syslog, "syslog action", 0, EINVAL, nth_argument<0>, rows<kSyslog>},
};

}  // namespace

const Family* family_of(long number) {
  // One more than the index. Each call asks several times.
  static constexpr auto kPlaces = [] {
    std::array<uint8_t, SYS_seccomp + 1> places{};
    for (size_t i = 0; i < std::size(kFamilies); i++) places.at(kFamilies[i].number) = i + 1;
    return places;
  }();
  const size_t place = static_cast<size_t>(number) < kPlaces.size() ? kPlaces[number] : 0;
  return place != 0 ? &kFamilies[place - 1] : nullptr;
}

}  // namespace skidless::abi
