foreach(room base counts x86)
  add_subdirectory(${room})
endforeach()
