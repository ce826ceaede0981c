skidless_room(x86
  USES counts
  LINKS Zydis::Zydis
  SOURCES
    block_counts.cpp branch_log.cpp call_log.cpp code_cache.cpp cpu.cpp cpuid.cpp cycle_model.cpp
    data_address.cpp emitter.cpp entry_index.cpp guest_memory.cpp instruction.cpp operand_rewriter.cpp
    extensions.cpp memory_operands.cpp portable_cpu.cpp portable_state.cpp region.cpp switch.S translator.cpp
    tripwires.cpp vector_state.cpp)
