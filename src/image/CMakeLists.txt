# The readers of Mach-O and PE need only the C++ runtime of GCC or Clang, so they are tested on Linux too.
if(UNIX AND PYSTACK_TESTS)
  set(tested_anywhere macho pe)
endif()
pystack_layer(image USES pystack_target ANYWAY ${tested_anywhere})
target_compile_definitions(pystack_image PRIVATE PYSTACK_IMAGE_FORMAT=${PYSTACK_FORMAT})

if(PYSTACK_FORMAT STREQUAL elf)
  find_library(DW_LIBRARY dw REQUIRED)
  find_library(ELF_LIBRARY elf REQUIRED)
  find_library(IBERTY_LIBRARY iberty REQUIRED)
  find_package(LibLZMA REQUIRED)
  target_link_libraries(pystack_image PUBLIC ${DW_LIBRARY} ${ELF_LIBRARY} ${IBERTY_LIBRARY} LibLZMA::LibLZMA)
endif()
