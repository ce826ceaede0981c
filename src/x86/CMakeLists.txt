skidless_room(x86
  USES counts
  LINKS Zydis::Zydis
  SOURCES
    code_cache.cpp cpu.cpp cpuid.cpp cycle_model.cpp emitter.cpp entry_index.cpp guest_memory.cpp
    instruction.cpp operand_rewriter.cpp region.cpp switch.S translator.cpp vector_state.cpp)
