find_library(DW_LIBRARY dw REQUIRED)
find_library(IBERTY_LIBRARY iberty REQUIRED)
find_package(LibLZMA REQUIRED)
pystack_layer(image USES pystack_target ${DW_LIBRARY} ${ELF_LIBRARY} ${IBERTY_LIBRARY} LibLZMA::LibLZMA)
