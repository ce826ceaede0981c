skidless_room(guest
  USES abi counts saved x86
  SOURCES
    clone.cpp execution.cpp files.cpp guarded_syscall.S host_kernel.cpp lifeline.cpp lifetime.cpp limits.cpp
    machine.cpp outside_results.cpp sampled_state.cpp start.cpp thread.cpp
    calls/attach.cpp calls/bpf.cpp calls/controls.cpp calls/descriptors.cpp calls/direct.cpp
    calls/dispatch.cpp calls/own_fds.cpp calls/proc_files.cpp calls/seccomp.cpp
    image/elf_file.cpp image/exec.cpp image/first_program.cpp image/handoff.cpp image/initial_stack.cpp
    image/loader.cpp image/program.cpp image/text_busy.cpp image/vdso.cpp image/vdso_functions.S
    memory/address_space.cpp memory/areas.cpp memory/locking.cpp memory/maps_text.cpp
    memory/partial_effects.cpp
    overlay/cpu_flags.cpp overlay/cpu_info.cpp overlay/path_arguments.cpp overlay/path_calls.cpp
    overlay/resolver.cpp
    signals/catcher.cpp signals/catcher_entry.S signals/delivery.cpp signals/frame.cpp signals/settings.cpp)
