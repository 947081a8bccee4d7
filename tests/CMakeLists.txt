pystack_sources(unit_sources *_test.cpp image)
list(APPEND unit_sources corefile/fake_core.cpp)
if(NOT PYSTACK_FORMAT STREQUAL elf)
  list(FILTER unit_sources EXCLUDE REGEX "^(corefile/|fuzz/|native/|snapshot/|image/elf_|platform/linux_)")
endif()
add_executable(unit_tests main.cpp fixtures/allocations.cpp fixtures/fake_python.cpp fixtures/fake_target.cpp ${unit_sources})
target_include_directories(unit_tests PRIVATE .)
target_link_libraries(unit_tests PRIVATE pystack_cli Catch2::Catch2 ${CMAKE_DL_LIBS})

set_source_files_properties(dump/saved_dumps_test.cpp PROPERTIES COMPILE_DEFINITIONS PYSTACK_SAVED="${CMAKE_CURRENT_SOURCE_DIR}/saved")

# The unit tests replay the inputs on which a fuzzer has found a fault.
if(PYSTACK_FORMAT STREQUAL elf)
  add_library(fuzz_targets OBJECT fuzz/files.cpp fuzz/programs.cpp)
  target_include_directories(fuzz_targets PUBLIC .)
  target_link_libraries(fuzz_targets PUBLIC pystack_corefile pystack_dump pystack_formats)
  target_compile_options(fuzz_targets PUBLIC -O0)
  target_link_libraries(unit_tests PRIVATE fuzz_targets)
  set_source_files_properties(fuzz/replay_test.cpp PROPERTIES
    COMPILE_DEFINITIONS PYSTACK_FAULTS="${CMAKE_CURRENT_SOURCE_DIR}/fuzz/faults")
endif()
if(PYSTACK_FUZZER)
  add_executable(fuzz fixtures/fake_target.cpp fuzz/damaged_process.cpp fuzz/entry.cpp fuzz/memory.cpp)
  target_link_libraries(fuzz PRIVATE fuzz_targets pystack_dump pystack_record -fsanitize=fuzzer)
  # Each read of a target goes through these, and their own coverage tells nothing.
  set_source_files_properties(fixtures/fake_target.cpp fuzz/damaged_process.cpp PROPERTIES
    COMPILE_OPTIONS "-O1;-fno-sanitize=fuzzer-no-link")
endif()

add_executable(svg_fixture browser/svg_fixture.cpp)
target_include_directories(svg_fixture PRIVATE .)
target_link_libraries(svg_fixture PRIVATE pystack_formats)

add_executable(html_fixture browser/html_fixture.cpp)
target_include_directories(html_fixture PRIVATE .)
target_link_libraries(html_fixture PRIVATE pystack_formats)

add_executable(print_positions integration/print_positions.cpp)
target_link_libraries(print_positions PRIVATE pystack_platform pystack_python)

add_executable(print_tasks integration/print_tasks.cpp)
target_link_libraries(print_tasks PRIVATE pystack_sample::pystack_sample)

add_executable(misread_tasks integration/misread_tasks.cpp fuzz/damaged_process.cpp)
target_include_directories(misread_tasks PRIVATE .)
target_link_libraries(misread_tasks PRIVATE pystack_dump pystack_platform)

add_executable(compare_unwinders integration/compare_unwinders.cpp)
target_link_libraries(compare_unwinders PRIVATE pystack_platform pystack_native)

if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
  add_executable(older_sampler integration/forget_newest_schema.cpp $<TARGET_OBJECTS:pystack-sample>)
  target_link_libraries(older_sampler PRIVATE pystack_cli -Wl,--wrap=_ZN7pystack6python7schemasEv)
endif()

# Mach-O's modules stand in for ELF's here.
if(CMAKE_SYSTEM_NAME STREQUAL "Linux" AND CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  add_executable(macho_lab ports/macos/macho_lab.cpp ../src/native/macho/macho_module.cpp
    ../src/native/macho/no_jit_sources.cpp)
  target_include_directories(macho_lab PRIVATE .)
  target_link_libraries(macho_lab PRIVATE pystack_native pystack_platform pystack_python)
endif()

# Here for the linter's sake. The integration tests build it against the installed package.
add_executable(print_stacks ../examples/library/print_stacks.cpp)
target_link_libraries(print_stacks PRIVATE pystack_sample::pystack_sample)

# The tests' own code needs no speed, and Catch2's macros take long to optimize.
target_compile_options(unit_tests PRIVATE -O0)

add_test(NAME unit COMMAND unit_tests)
add_test(NAME integration COMMAND pytest -q -rs -n 2 -m "not alone" WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
add_test(NAME integration-alone COMMAND pytest -q -rs -m alone WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
add_test(NAME browser COMMAND npm test --silent WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
set_tests_properties(integration integration-alone browser PROPERTIES
  ENVIRONMENT "PYSTACK_BUILD=${PROJECT_BINARY_DIR};PYSTACK_SVG_FIXTURE=$<TARGET_FILE:svg_fixture>")
