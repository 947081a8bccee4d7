pystack_layer(snapshot
  SOURCES
    dump.cpp dumped_native.cpp dumped_stacks.cpp dumped_wait.cpp family.cpp merger.cpp native_names.cpp
    native_process.cpp python_process.cpp source_lines.cpp
  USES pystack_native pystack_python)
