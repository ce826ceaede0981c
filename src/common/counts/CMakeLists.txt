skidless_library()
