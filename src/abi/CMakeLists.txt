skidless_room(abi
  SOURCES call_outputs.cpp call_policy.cpp call_text.cpp output_buffer.cpp scratch.cpp syscalls.cpp
    table/calls.cpp table/commands.cpp table/description.cpp table/ioctls.cpp)
