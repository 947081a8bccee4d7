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

add_compile_options(-Wall -Wextra -Wpedantic -Wshadow -Wconversion $<$<BOOL:${PYSTACK_WERROR}>:-Werror>)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  # When it optimizes, GCC 12 sees overflows that cannot happen inside std::string and fmt.
  add_compile_options(-Wno-restrict -Wno-stringop-overflow)
endif()

include(GNUInstallDirs)
find_package(CLI11 REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(spdlog REQUIRED)
find_package(tl-expected REQUIRED)
find_package(tsl-robin-map REQUIRED)
find_package(ZLIB REQUIRED)
find_path(PROTOZERO_INCLUDE_DIR protozero/pbf_writer.hpp REQUIRED)
find_path(UTFCPP_INCLUDE_DIR utf8/unchecked.h PATH_SUFFIXES utf8cpp REQUIRED)
find_library(ELF_LIBRARY elf REQUIRED)

# The library of all the sources under the present folder. USES names the libraries that its headers may include.
function(pystack_layer name)
  cmake_parse_arguments(LAYER "" "" USES ${ARGN})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  list(FILTER sources EXCLUDE REGEX "/main.cpp$")
  add_library(pystack_${name} STATIC ${sources})
  target_include_directories(pystack_${name} PUBLIC ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(pystack_${name} PUBLIC ${LAYER_USES})
endfunction()

foreach(folder base target image corefile profile input platform python native snapshot diagnosis sampler output top api
               cli)
  add_subdirectory(src/${folder})
endforeach()

install(FILES LICENSE README.md TYPE DOC)

if(PYSTACK_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
