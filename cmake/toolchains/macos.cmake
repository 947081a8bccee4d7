# Builds for macOS 13 with zig, which brings the system's headers and libc++. It needs `zig` on PATH, and ZLIB_LIBRARY:
# a libz.dylib for that CPU. PYSTACK_MACOS_CPU is aarch64 or x86_64.
set(PYSTACK_MACOS_CPU aarch64 CACHE STRING "The CPU of the Mac")
list(APPEND CMAKE_TRY_COMPILE_PLATFORM_VARIABLES PYSTACK_MACOS_CPU)

set(CMAKE_SYSTEM_NAME Darwin)
string(REPLACE aarch64 arm64 CMAKE_SYSTEM_PROCESSOR ${PYSTACK_MACOS_CPU})
find_program(ZIG zig REQUIRED)
set(CMAKE_CXX_COMPILER ${ZIG} c++ -target ${PYSTACK_MACOS_CPU}-macos.13.0)

# Unless it is told otherwise, zig adds debug information and checks for undefined behaviour.
set(CMAKE_CXX_FLAGS_INIT "-g0 -fno-sanitize=undefined")

# The system's ar and ranlib cannot list the symbols of Mach-O objects.
set(CMAKE_CXX_ARCHIVE_CREATE "${ZIG} ar qcs --format=darwin <TARGET> <OBJECTS>")
set(CMAKE_CXX_ARCHIVE_FINISH "")
set(CMAKE_INSTALL_NAME_TOOL true CACHE FILEPATH "Only installing needs it")

file(REAL_PATH ${ZIG} zig_file)
cmake_path(GET zig_file PARENT_PATH zig_folder)
find_path(ZLIB_INCLUDE_DIR zlib.h PATHS ${zig_folder}/../lib/zig ${zig_folder}/lib
  PATH_SUFFIXES libc/include/any-macos-any NO_DEFAULT_PATH REQUIRED)
set(PYSTACK_DEBIAN_HEADERS ON CACHE BOOL "")
