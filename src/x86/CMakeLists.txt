skidless_room(x86
  USES counts saved
  LINKS Zydis::Zydis
  SOURCES
    block_counts.cpp branch_log.cpp call_log.cpp check_placement.cpp code_cache.cpp code_store.cpp cpu.cpp
    cpuid.cpp cycle_model.cpp data_address.cpp emitter.cpp entry_index.cpp extensions.cpp guest_memory.cpp
    instruction.cpp jump_tables.cpp links.cpp memory_operands.cpp module.cpp modules.cpp
    operand_rewriter.cpp portable_cpu.cpp portable_state.cpp region.cpp saved_index.cpp segment.cpp
    side_table.cpp direct_call.S switch.S translator.cpp tripwires.cpp vector_state.cpp)
