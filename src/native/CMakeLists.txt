find_package(ZLIB REQUIRED)
pystack_layer(native
  SOURCES
    binary.cpp catalog.cpp code_map.cpp expression.cpp jit_files.cpp jit_registries.cpp jit_sources.cpp module.cpp
    threads.cpp unwinder.cpp
  USES pystack_image pystack_profile ZLIB::ZLIB)
