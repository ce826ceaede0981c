// The ioctl requests that a recording lets through. A request's own size field is too often wrong to rely on.
// A bare number is a request that is newer than Debian 12's headers.
#include <asm/ioctls.h>
#include <asm/sockios.h>
#include <asm/termbits.h>
#include <linux/blkzoned.h>
#include <linux/fiemap.h>
#include <linux/fs.h>
#include <linux/if_tun.h>
#include <linux/kd.h>
#include <linux/mtio.h>
#include <linux/nsfs.h>
#include <linux/perf_event.h>
#include <linux/random.h>
#include <linux/sockios.h>
#include <linux/vt.h>

#include "common/abi/table/words.h"

namespace skidless::abi {
namespace {

constexpr Arg kIntOut = out(4);
constexpr Arg kLongOut = out(8);
constexpr Arg kTermios = out(36);
constexpr Arg kInterface = changed(40);

constexpr Row kRequests[] = {
    // Terminals
    {SKIDLESS_NAMED(TCGETS), {kTermios}},
    {SKIDLESS_NAMED(TCSETS), {kIn}},
    {SKIDLESS_NAMED(TCSETSW), {kIn}, kMayWait},
    {SKIDLESS_NAMED(TCSETSF), {kIn}, kMayWait},
    {SKIDLESS_NAMED(TCGETS2), {out(44)}},
    {SKIDLESS_NAMED(TCSETS2), {kIn}},
    {SKIDLESS_NAMED(TCSETSW2), {kIn}, kMayWait},
    {SKIDLESS_NAMED(TCSETSF2), {kIn}, kMayWait},
    {SKIDLESS_NAMED(TCGETA), {out(18)}},
    {SKIDLESS_NAMED(TCSETA), {kIn}},
    {SKIDLESS_NAMED(TCSETAW), {kIn}, kMayWait},
    {SKIDLESS_NAMED(TCSETAF), {kIn}, kMayWait},
    {SKIDLESS_NAMED(TIOCGLCKTRMIOS), {kTermios}},
    {SKIDLESS_NAMED(TCSBRK), {kInt}, kMayWait},
    {SKIDLESS_NAMED(TCSBRKP), {kInt}, kMayWait},
    {SKIDLESS_NAMED(TIOCSBRK), {}, kMayWait},
    {SKIDLESS_NAMED(TIOCGWINSZ), {out(8)}},
    {SKIDLESS_NAMED(TIOCGSERIAL), {out(72)}},
    {SKIDLESS_NAMED(TIOCGICOUNT), {out(80)}},
    {SKIDLESS_NAMED(TIOCMIWAIT), {kHex}, kMayWait},
    {SKIDLESS_NAMED(KDGKBTYPE), {out(1)}},
    {SKIDLESS_NAMED(VT_GETSTATE), {changed(6)}},
    {SKIDLESS_NAMED(TIOCCBRK)},
    {SKIDLESS_NAMED(TIOCEXCL)},
    {SKIDLESS_NAMED(TIOCNXCL)},
    {SKIDLESS_NAMED(TIOCNOTTY)},
    {SKIDLESS_NAMED(TIOCCONS)},
    {SKIDLESS_NAMED(TIOCVHANGUP)},
    {SKIDLESS_NAMED(TCXONC), {kInt}},
    {SKIDLESS_NAMED(TCFLSH), {kInt}},
    {SKIDLESS_NAMED(TIOCSCTTY), {kInt}},
    {SKIDLESS_NAMED(TIOCSPGRP), {kIn}},
    {SKIDLESS_NAMED(TIOCSTI), {kIn}},
    {SKIDLESS_NAMED(TIOCSWINSZ), {kIn}},
    {SKIDLESS_NAMED(TIOCSLCKTRMIOS), {kIn}},
    {SKIDLESS_NAMED(TIOCMSET), {kIn}},
    {SKIDLESS_NAMED(TIOCMBIS), {kIn}},
    {SKIDLESS_NAMED(TIOCMBIC), {kIn}},
    {SKIDLESS_NAMED(TIOCSSOFTCAR), {kIn}},
    {SKIDLESS_NAMED(TIOCSSERIAL), {kIn}},
    {SKIDLESS_NAMED(TIOCSETD), {kIn}},
    {SKIDLESS_NAMED(TIOCGPGRP), {kIntOut}},
    {SKIDLESS_NAMED(TIOCGSID), {kIntOut}},
    {SKIDLESS_NAMED(TIOCOUTQ), {kIntOut}},
    {SKIDLESS_NAMED(TIOCMGET), {kIntOut}},
    {SKIDLESS_NAMED(TIOCGSOFTCAR), {kIntOut}},
    {SKIDLESS_NAMED(TIOCGETD), {kIntOut}},
    {SKIDLESS_NAMED(TIOCGEXCL), {kIntOut}},
    {SKIDLESS_NAMED(TIOCGDEV), {kIntOut}},
    {SKIDLESS_NAMED(KDGETMODE), {kIntOut}},
    {SKIDLESS_NAMED(KDGKBMODE), {kIntOut}},

    // Pseudo-terminals
    {SKIDLESS_NAMED(TIOCPKT), {kIn}},
    {SKIDLESS_NAMED(TIOCSPTLCK), {kIn}},
    {SKIDLESS_NAMED(TIOCSIG), {kSignal}},
    {SKIDLESS_NAMED(TIOCGPTPEER), {kHex}},
    {SKIDLESS_NAMED(TIOCGPTN), {kIntOut}},
    {SKIDLESS_NAMED(TIOCGPKT), {kIntOut}},
    {SKIDLESS_NAMED(TIOCGPTLCK), {kIntOut}},

    // Any descriptor
    {SKIDLESS_NAMED(FIOCLEX)},
    {SKIDLESS_NAMED(FIONCLEX)},
    {SKIDLESS_NAMED(FIONBIO), {kIn}},
    {SKIDLESS_NAMED(FIOASYNC), {kIn}},
    {SKIDLESS_NAMED(FIONREAD), {kIntOut}},
    {SKIDLESS_NAMED(FIOQSIZE), {kLongOut}},

    // Sockets and network interfaces
    {SKIDLESS_NAMED(FIOSETOWN), {kIn}},
    {SKIDLESS_NAMED(SIOCSPGRP), {kIn}},
    {SKIDLESS_NAMED(FIOGETOWN), {kIntOut}},
    {SKIDLESS_NAMED(SIOCGPGRP), {kIntOut}},
    {SKIDLESS_NAMED(SIOCATMARK), {kIntOut}},
    {SKIDLESS_NAMED(SIOCOUTQNSD), {kIntOut}},
    {SKIDLESS_NAMED(SIOCGSTAMP_OLD), {out(16)}},
    {SKIDLESS_NAMED(SIOCGSTAMPNS_OLD), {out(16)}},
    {SKIDLESS_NAMED(SIOCGSKNS)},
    {SKIDLESS_NAMED(SIOCGIFCONF), {indirect(0, Extent::Word)}},
    {SKIDLESS_NAMED(SIOCGARP), {changed(68)}},
    {SKIDLESS_NAMED(TUNSETIFF), {kInterface}},
    {SKIDLESS_NAMED(TUNGETIFF), {kInterface}},
    {SKIDLESS_NAMED(TUNGETFEATURES), {kIntOut}},
    {SKIDLESS_NAMED(SIOCGIFNAME), {kInterface}},
    {SKIDLESS_NAMED(SIOCGIFINDEX), {kInterface}},
    {SKIDLESS_NAMED(SIOCGIFFLAGS), {kInterface}},
    {SKIDLESS_NAMED(SIOCGIFADDR), {kInterface}},
    {SKIDLESS_NAMED(SIOCGIFDSTADDR), {kInterface}},
    {SKIDLESS_NAMED(SIOCGIFBRDADDR), {kInterface}},
    {SKIDLESS_NAMED(SIOCGIFNETMASK), {kInterface}},
    {SKIDLESS_NAMED(SIOCGIFMETRIC), {kInterface}},
    {SKIDLESS_NAMED(SIOCGIFMTU), {kInterface}},
    {SKIDLESS_NAMED(SIOCGIFHWADDR), {kInterface}},
    {SKIDLESS_NAMED(SIOCGIFMAP), {kInterface}},
    {SKIDLESS_NAMED(SIOCGIFTXQLEN), {kInterface}},
    {SKIDLESS_NAMED(SIOCSIFFLAGS), {kIn}},
    {SKIDLESS_NAMED(SIOCSIFADDR), {kIn}},
    {SKIDLESS_NAMED(SIOCSIFDSTADDR), {kIn}},
    {SKIDLESS_NAMED(SIOCSIFBRDADDR), {kIn}},
    {SKIDLESS_NAMED(SIOCSIFNETMASK), {kIn}},
    {SKIDLESS_NAMED(SIOCSIFMTU), {kIn}},
    {SKIDLESS_NAMED(SIOCSIFHWADDR), {kIn}},
    {SKIDLESS_NAMED(SIOCSIFTXQLEN), {kIn}},
    {SKIDLESS_NAMED(SIOCADDRT), {kIn}},
    {SKIDLESS_NAMED(SIOCDELRT), {kIn}},

    // Files. Some requests declare a long, and write an int.
    {SKIDLESS_NAMED(FIGETBSZ), {kIntOut}},
    {SKIDLESS_NAMED(FIBMAP), {changed(4)}},
    {SKIDLESS_NAMED(FS_IOC_GETFLAGS), {kIntOut}},
    {SKIDLESS_NAMED(FS_IOC_GETVERSION), {kIntOut}},
    {SKIDLESS_NAMED(FS_IOC_FSGETXATTR), {out(28)}},
    {SKIDLESS_NAMED(FS_IOC_GETFSLABEL), {changed(FSLABEL_MAX)}},
    {0x8011'1500, "FS_IOC_GETFSUUID", {out(17)}},
    {0x8081'1501, "FS_IOC_GETFSSYSFSPATH", {out(129)}},
    {SKIDLESS_NAMED(FS_IOC_FIEMAP), {self_sized(32, 24, 56)}},
    {SKIDLESS_NAMED(FS_IOC_SETFLAGS), {kIn}},
    {SKIDLESS_NAMED(FS_IOC_SETVERSION), {kIn}},
    {SKIDLESS_NAMED(FS_IOC_FSSETXATTR), {kIn}},
    {SKIDLESS_NAMED(FS_IOC_SETFSLABEL), {kIn}},
    {SKIDLESS_NAMED(FICLONERANGE), {kIn}},
    {SKIDLESS_NAMED(FICLONE), {kInt}},
    {SKIDLESS_NAMED(FIDEDUPERANGE), {self_sized(24, 16, 32) | Arg::Lenient}},
    {SKIDLESS_NAMED(FITRIM), {changed(24)}},
    {0xc068'6611, "PROCMAP_QUERY", {kIn}, kNeverWaits, refused(RefusalReason::Undescribed, ENOTTY)},

    // Block devices and tapes
    {SKIDLESS_NAMED(BLKGETSIZE), {kLongOut}},
    {SKIDLESS_NAMED(BLKGETSIZE64), {kLongOut}},
    {SKIDLESS_NAMED(BLKGETDISKSEQ), {kLongOut}},
    {SKIDLESS_NAMED(BLKRAGET), {kLongOut}},
    {SKIDLESS_NAMED(BLKROGET), {kIntOut}},
    {SKIDLESS_NAMED(BLKSSZGET), {kIntOut}},
    {SKIDLESS_NAMED(BLKBSZGET), {kIntOut}},
    {SKIDLESS_NAMED(BLKPBSZGET), {kIntOut}},
    {SKIDLESS_NAMED(BLKIOMIN), {kIntOut}},
    {SKIDLESS_NAMED(BLKIOOPT), {kIntOut}},
    {SKIDLESS_NAMED(BLKALIGNOFF), {kIntOut}},
    {SKIDLESS_NAMED(BLKDISCARDZEROES), {kIntOut}},
    {SKIDLESS_NAMED(BLKGETZONESZ), {kIntOut}},
    {SKIDLESS_NAMED(BLKGETNRZONES), {kIntOut}},
    {SKIDLESS_NAMED(BLKSECTGET), {out(2)}},
    {SKIDLESS_NAMED(BLKROTATIONAL), {out(2)}},
    {SKIDLESS_NAMED(BLKFLSBUF)},
    {SKIDLESS_NAMED(BLKDISCARD), {kIn}},
    {SKIDLESS_NAMED(BLKZEROOUT), {kIn}},
    {SKIDLESS_NAMED(MTIOCGET), {out(48)}},
    {SKIDLESS_NAMED(MTIOCTOP), {kIn}},

    // The entropy pool
    {SKIDLESS_NAMED(RNDGETENTCNT), {kIntOut}},
    {SKIDLESS_NAMED(RNDADDTOENTCNT), {kIn}},
    {SKIDLESS_NAMED(RNDADDENTROPY), {kIn}},
    {SKIDLESS_NAMED(RNDZAPENTCNT)},
    {SKIDLESS_NAMED(RNDCLEARPOOL)},
    {SKIDLESS_NAMED(RNDRESEEDCRNG)},

    // Performance events
    {SKIDLESS_NAMED(PERF_EVENT_IOC_ENABLE), {kInt}},
    {SKIDLESS_NAMED(PERF_EVENT_IOC_DISABLE), {kInt}},
    {SKIDLESS_NAMED(PERF_EVENT_IOC_REFRESH), {kInt}},
    {SKIDLESS_NAMED(PERF_EVENT_IOC_RESET), {kInt}},
    {SKIDLESS_NAMED(PERF_EVENT_IOC_SET_OUTPUT), {kInt}},
    {SKIDLESS_NAMED(PERF_EVENT_IOC_SET_BPF), {kInt}},
    {SKIDLESS_NAMED(PERF_EVENT_IOC_PAUSE_OUTPUT), {kInt}},
    {SKIDLESS_NAMED(PERF_EVENT_IOC_PERIOD), {kIn}},
    {SKIDLESS_NAMED(PERF_EVENT_IOC_SET_FILTER), {kIn}},
    {SKIDLESS_NAMED(PERF_EVENT_IOC_ID), {kLongOut}},
    {SKIDLESS_NAMED(PERF_EVENT_IOC_QUERY_BPF), {self_sized(8, 0, 4)}},
    {SKIDLESS_NAMED(PERF_EVENT_IOC_MODIFY_ATTRIBUTES), {changed(8) | Arg::InPlace}},

    // Namespaces
    {SKIDLESS_NAMED(NS_GET_USERNS)},
    {SKIDLESS_NAMED(NS_GET_PARENT)},
    {SKIDLESS_NAMED(NS_GET_NSTYPE)},
    {SKIDLESS_NAMED(NS_GET_OWNER_UID), {kIntOut}},
    {0x8008'b705, "NS_GET_MNTNS_ID", {kLongOut}},
    {0x8004'b706, "NS_GET_PID_FROM_PIDNS", {kInt}},
    {0x8004'b707, "NS_GET_TGID_FROM_PIDNS", {kInt}},
    {0x8004'b708, "NS_GET_PID_IN_PIDNS", {kInt}},
    {0x8004'b709, "NS_GET_TGID_IN_PIDNS", {kInt}},
    {0x8010'b70a, "NS_MNT_GET_INFO", {changed(16)}},
    {0x8010'b70b, "NS_MNT_GET_NEXT", {changed(16)}},
    {0x8010'b70c, "NS_MNT_GET_PREV", {changed(16)}},
    {0x8008'b70d, "NS_GET_ID", {kLongOut}},

    // Process descriptors. The request for information holds the size of the caller's structure.
    {0xff01, "PIDFD_GET_CGROUP_NAMESPACE"},
    {0xff02, "PIDFD_GET_IPC_NAMESPACE"},
    {0xff03, "PIDFD_GET_MNT_NAMESPACE"},
    {0xff04, "PIDFD_GET_NET_NAMESPACE"},
    {0xff05, "PIDFD_GET_PID_NAMESPACE"},
    {0xff06, "PIDFD_GET_PID_FOR_CHILDREN_NAMESPACE"},
    {0xff07, "PIDFD_GET_TIME_NAMESPACE"},
    {0xff08, "PIDFD_GET_TIME_FOR_CHILDREN_NAMESPACE"},
    {0xff09, "PIDFD_GET_USER_NAMESPACE"},
    {0xff0a, "PIDFD_GET_UTS_NAMESPACE"},
    {0xc040'ff0b, "PIDFD_GET_INFO", {changed(64)}},
    {0xc048'ff0b, "PIDFD_GET_INFO", {changed(72)}},

    // Event descriptors
    {0x4008'5400, "TFD_IOC_SET_TICKS", {kIn}},
    {0x4008'8a01, "EPIOCSPARAMS", {kIn}},
    {0x8008'8a02, "EPIOCGPARAMS", {out(8)}},
};
constexpr auto kSortedRequests = sorted(kRequests);

}  // namespace

std::span<const Row> ioctl_rows() { return kSortedRequests; }

}  // namespace skidless::abi
