# The libraries that every system needs. Those for ELF are found by the layers that use them.
option(PYSTACK_DEBIAN_HEADERS "Make the C++ libraries from Debian 12's headers, for a cross or a static build" OFF)

find_package(ZLIB REQUIRED)

if(NOT PYSTACK_DEBIAN_HEADERS)
  find_package(CLI11 REQUIRED)
  find_package(fmt REQUIRED)
  find_package(nlohmann_json REQUIRED)
  find_package(spdlog REQUIRED)
  find_package(tl-expected REQUIRED)
  find_package(tsl-robin-map REQUIRED)
  find_path(PROTOZERO_INCLUDE_DIR protozero/pbf_writer.hpp REQUIRED)
  find_path(UTFCPP_INCLUDE_DIR utf8/unchecked.h PATH_SUFFIXES utf8cpp REQUIRED)
  if(PYSTACK_TESTS)
    find_package(Catch2 REQUIRED)
  endif()
  return()
endif()

# Only these folders, since the rest of /usr/include is for the machine that builds.
set(headers ${PROJECT_BINARY_DIR}/headers)
file(MAKE_DIRECTORY ${headers})
foreach(folder CLI catch2 fmt nlohmann protozero spdlog tl tsl utf8cpp)
  file(CREATE_LINK /usr/include/${folder} ${headers}/${folder} SYMBOLIC)
endforeach()
set(PROTOZERO_INCLUDE_DIR ${headers})
set(UTFCPP_INCLUDE_DIR ${headers}/utf8cpp)

foreach(library CLI11::CLI11 Catch2::Catch2 nlohmann_json::nlohmann_json spdlog::spdlog tl::expected tsl::robin_map)
  add_library(${library} INTERFACE IMPORTED)
  target_include_directories(${library} INTERFACE ${headers})
endforeach()

add_library(fmt STATIC cmake/fmt_library.cpp)
add_library(fmt::fmt ALIAS fmt)
target_include_directories(fmt SYSTEM PUBLIC ${headers})
target_link_libraries(spdlog::spdlog INTERFACE fmt)
