cmake_minimum_required(VERSION 3.22)
project(pystack_sample VERSION 0.1.0 LANGUAGES CXX DESCRIPTION "An out-of-process sampler of Python stacks")

option(PYSTACK_TESTS "Build the tests" OFF)
option(PYSTACK_STATIC "Build one Linux program that needs no other file, and no library" OFF)
option(PYSTACK_FUZZER "With the tests, link the fuzzers to libFuzzer" OFF)
option(PYSTACK_WERROR "Treat compiler warnings as errors" OFF)

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

if(MSVC)
  add_compile_options(/W3 /utf-8 /permissive- /Zc:preprocessor /bigobj)
else()
  add_compile_options(-Wall -Wextra -Wpedantic -Wshadow -Wconversion $<$<BOOL:${PYSTACK_WERROR}>:-Werror>)
  # It samples as fast as -O3, and keeps the static program small.
  add_compile_options($<$<CONFIG:Release>:-O2>)
endif()
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  # When it optimizes, GCC 12 sees overflows that cannot happen inside std::string and fmt.
  add_compile_options(-Wno-restrict -Wno-stringop-overflow)
endif()

set(CMAKE_INSTALL_DOCDIR share/doc/pystack-sample CACHE PATH "Where the documentation is installed")
include(GNUInstallDirs)
include(cmake/dependencies.cmake)
include(cmake/layers.cmake)

foreach(folder base arch target image corefile platform libraries profile python native snapshot record dump sources web
    formats top watch cli)
  add_subdirectory(src/${folder})
endforeach()
if(PYSTACK_STATIC)
  pystack_link_statically(pystack-sample)
else()
  add_subdirectory(src/api)
endif()

include(cmake/cold_code.cmake)
include(cmake/packaging.cmake)

if(PYSTACK_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
