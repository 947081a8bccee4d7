pystack_layer(snapshot SOURCES dump.cpp dumped_stacks.cpp dumped_wait.cpp family.cpp python_process.cpp source_lines.cpp USES pystack_python)
