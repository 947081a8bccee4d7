find_library(ZSTD_LIBRARY zstd REQUIRED)
pystack_layer(corefile
  SOURCES
    arguments.cpp core_file.cpp core_native_view.cpp core_target.cpp dumped_memory.cpp elf_parts.cpp headers.cpp
    identity.cpp input_file.cpp lost_mappings.cpp modules.cpp notes.cpp unpack.cpp
  USES pystack_image ZLIB::ZLIB ${ZSTD_LIBRARY})
