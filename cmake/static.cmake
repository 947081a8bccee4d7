# One Linux program that needs no other file.
if(NOT CMAKE_SYSTEM_NAME STREQUAL "Linux" OR PYSTACK_TESTS OR PYSTACK_DEBIAN_HEADERS)
  message(FATAL_ERROR "PYSTACK_STATIC is for a native Linux build, without PYSTACK_TESTS and PYSTACK_DEBIAN_HEADERS.")
endif()
set(CMAKE_FIND_LIBRARY_SUFFIXES .a)
# Link-time optimization makes the program an eighth smaller.
set(CMAKE_INTERPROCEDURAL_OPTIMIZATION ON)

# The definitions are those that Debian's shared libraries give to their users.
add_library(fmt STATIC cmake/fmt_library.cpp)
add_library(fmt::fmt ALIAS fmt)
target_compile_definitions(fmt PUBLIC FMT_SHARED)

add_library(spdlog STATIC cmake/spdlog_library.cpp)
add_library(spdlog::spdlog ALIAS spdlog)
target_compile_definitions(spdlog PUBLIC SPDLOG_COMPILED_LIB SPDLOG_FMT_EXTERNAL SPDLOG_SHARED_LIB)
target_link_libraries(spdlog PUBLIC fmt)
target_compile_options(spdlog PRIVATE -Os)

# To be called once the layers exist.
function(pystack_link_statically program)
  find_package(BZip2 REQUIRED)
  target_link_libraries(pystack_image PUBLIC ${BZIP2_LIBRARIES} ${ZLIB_LIBRARIES})
  set_property(SOURCE src/platform/linux/debuginfod.cpp TARGET_DIRECTORY pystack_platform
    APPEND PROPERTY COMPILE_DEFINITIONS PYSTACK_STATIC)
  # The linker's `--wrap` does not see definitions that wait for link-time optimization.
  set_property(SOURCE src/platform/linux/static_libc.cpp TARGET_DIRECTORY pystack_platform
    APPEND PROPERTY COMPILE_OPTIONS -fno-lto)
  # glibc warns of each function that would load a library. src/platform/linux/static_libc.cpp replaces those in use.
  target_link_options(${program} PRIVATE -static-pie LINKER:--fatal-warnings,--gc-sections,-z,now
    LINKER:--wrap=dlopen,--wrap=getpwuid,--wrap=getgrouplist,--undefined=__wrap_dlopen
    LINKER:-Map=${PROJECT_BINARY_DIR}/${program}.map)
  include(CheckLinkerFlag)
  check_linker_flag(CXX "LINKER:--fatal-warnings,-z,pack-relative-relocs" PYSTACK_PACKS_RELOCATIONS)
  target_link_options(${program} PRIVATE $<$<BOOL:${PYSTACK_PACKS_RELOCATIONS}>:LINKER:-z,pack-relative-relocs>)
endfunction()
