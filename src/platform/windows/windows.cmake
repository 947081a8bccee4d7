target_compile_definitions(pystack_platform PRIVATE NOMINMAX WIN32_LEAN_AND_MEAN)
target_link_libraries(pystack_platform PRIVATE ntdll)

# What the program needs besides: the manifest, and more stack than the 1 MB that Windows gives a thread.
add_library(pystack_windows_program INTERFACE)
if(MSVC)
  target_sources(pystack_windows_program INTERFACE ${CMAKE_CURRENT_LIST_DIR}/program.manifest)
  target_link_options(pystack_windows_program INTERFACE /STACK:67108864)
else()
  target_sources(pystack_windows_program INTERFACE ${CMAKE_CURRENT_LIST_DIR}/program.rc)
  target_link_options(pystack_windows_program INTERFACE LINKER:--stack,67108864)
endif()
