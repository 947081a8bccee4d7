pystack_layer(snapshot SOURCES dump.cpp family.cpp python_process.cpp USES pystack_python)
