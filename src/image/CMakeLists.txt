pystack_layer(image SOURCES elf/dynamic_symbols.cpp elf/elf_image.cpp USES pystack_target ${ELF_LIBRARY})
