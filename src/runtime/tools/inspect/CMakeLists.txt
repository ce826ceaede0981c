skidless_library(USES common/replay_rpc runtime/engine runtime/guest runtime/tools/replay runtime/tools/snapshot runtime/x86)
