# A shared library, so that a program that uses it needs none of our dependencies' headers.
add_library(pystack_sample SHARED process.cpp)
add_library(pystack_sample::pystack_sample ALIAS pystack_sample)
target_link_libraries(pystack_sample PRIVATE pystack_dump pystack_platform)
target_compile_features(pystack_sample PUBLIC cxx_std_17)
target_include_directories(pystack_sample PUBLIC
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
set_target_properties(pystack_sample PROPERTIES WINDOWS_EXPORT_ALL_SYMBOLS ON
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})

include(CMakePackageConfigHelpers)
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/pystack_sample)
write_basic_package_version_file(pystack_sampleConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(TARGETS pystack_sample EXPORT pystack_sample)
install(EXPORT pystack_sample NAMESPACE pystack_sample:: FILE pystack_sampleConfig.cmake DESTINATION ${package_folder})
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/pystack_sampleConfigVersion.cmake DESTINATION ${package_folder})
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/ TYPE INCLUDE)
