# The readers of Mach-O and PE need no library, so every system builds and tests them.
pystack_layer(image USES pystack_target ANYWAY macho pe)
target_compile_definitions(pystack_image PRIVATE PYSTACK_IMAGE_FORMAT=${PYSTACK_FORMAT})

if(PYSTACK_FORMAT STREQUAL elf)
  find_library(DW_LIBRARY dw REQUIRED)
  find_library(ELF_LIBRARY elf REQUIRED)
  find_library(IBERTY_LIBRARY iberty REQUIRED)
  find_package(LibLZMA REQUIRED)
  target_link_libraries(pystack_image PUBLIC ${DW_LIBRARY} ${ELF_LIBRARY} ${IBERTY_LIBRARY} LibLZMA::LibLZMA)
endif()
