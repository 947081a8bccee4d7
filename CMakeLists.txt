cmake_minimum_required(VERSION 3.22)
project(pystack_sample VERSION 0.1.0 LANGUAGES CXX DESCRIPTION "An out-of-process sampler of Python stacks")

option(PYSTACK_TESTS "Build the tests" OFF)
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
endif()
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  # When it optimizes, GCC 12 sees overflows that cannot happen inside std::string and fmt.
  add_compile_options(-Wno-restrict -Wno-stringop-overflow)
endif()

include(GNUInstallDirs)
include(cmake/dependencies.cmake)
include(cmake/layers.cmake)

foreach(folder base target image corefile profile input platform python native snapshot diagnosis sampler output top api
               cli)
  add_subdirectory(src/${folder})
endforeach()

install(FILES LICENSE README.md TYPE DOC)

if(PYSTACK_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
