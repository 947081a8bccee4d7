if(NOT CMAKE_SYSTEM_NAME STREQUAL "Linux")
  message(FATAL_ERROR "pystack-sample builds on Linux only.")
endif()
find_package(Threads REQUIRED)
pystack_layer(platform
  SOURCES
    linux/debuginfod.cpp linux/denial.cpp linux/group_witness.cpp linux/heap.cpp linux/linux_native_view.cpp linux/linux_target.cpp
    linux/output_file.cpp linux/pause.cpp linux/pause_guard.cpp linux/process_memory.cpp linux/process_tree.cpp linux/procfs.cpp
    linux/spawn.cpp linux/sudo.cpp linux/supervisor.cpp linux/target_files.cpp linux/threads.cpp linux/time_limit.cpp
    linux/wait_subjects.cpp
  USES pystack_target Threads::Threads ${CMAKE_DL_LIBS})
