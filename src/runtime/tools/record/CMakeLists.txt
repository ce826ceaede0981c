skidless_library(USES common/abi common/trace runtime/engine runtime/guest runtime/sync runtime/tools/snapshot)
