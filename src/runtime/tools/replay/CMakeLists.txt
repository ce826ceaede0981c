skidless_library(USES common/trace runtime/engine runtime/guest runtime/sync runtime/tools/snapshot)
