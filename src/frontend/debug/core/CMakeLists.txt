skidless_library(COLD USES common/replay_rpc common/trace frontend/symbols)
