skidless_room(x86
  USES counts saved
  LINKS zydis_copy
  SOURCES
    block_counts.cpp branch_log.cpp call_log.cpp check_placement.cpp code_cache.cpp cpu.cpp cpuid.cpp
    cycle_model.cpp data_address.cpp descriptor_tables.cpp direct_call.S emitter.cpp extensions.cpp
    guest_memory.cpp host_check.cpp instruction.cpp memory_operands.cpp operand_rewriter.cpp portability.cpp instruction_refusal.cpp
    portable_cpu.cpp portable_state.cpp region.cpp switch.S
    translator.cpp translator_branches.cpp translator_charges.cpp tripwires.cpp vector_state.cpp
    cache/code_store.cpp cache/entry_index.cpp cache/jump_tables.cpp cache/links.cpp cache/module.cpp
    cache/modules.cpp cache/saved_index.cpp cache/segment.cpp cache/side_table.cpp)
