cmake_minimum_required(VERSION 3.22)
project(print_stacks LANGUAGES CXX)

find_package(pystack_sample 0.1 REQUIRED)

add_executable(print_stacks print_stacks.cpp)
target_link_libraries(print_stacks PRIVATE pystack_sample::pystack_sample)
