find_library(DW_LIBRARY dw REQUIRED)
find_library(IBERTY_LIBRARY iberty REQUIRED)
find_package(LibLZMA REQUIRED)
pystack_layer(image
  SOURCES
    elf/dynamic_symbols.cpp elf/elf_file.cpp elf/elf_image.cpp elf/frame_table.cpp elf/source_map.cpp symbol_table.cpp
  USES pystack_target ${DW_LIBRARY} ${ELF_LIBRARY} ${IBERTY_LIBRARY} LibLZMA::LibLZMA)
