# Builds for Linux on aarch64 with Debian 12's g++-aarch64-linux-gnu. The libraries come from Debian's arm64 packages:
# either installed, or unpacked into the folder that CMAKE_SYSROOT names, as tools/ports/aarch64_root.sh does.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_CXX_COMPILER aarch64-linux-gnu-g++)
set(CMAKE_LIBRARY_ARCHITECTURE aarch64-linux-gnu)

set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
set(PYSTACK_DEBIAN_HEADERS ON CACHE BOOL "")
