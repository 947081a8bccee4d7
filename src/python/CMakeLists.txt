pystack_layer(python
  SOURCES
    call_evidence.cpp code.cpp code_cache.cpp data_stack.cpp data_stack_walk.cpp find_runtime.cpp frame_chain.cpp
    frame_reader.cpp heap_walk.cpp interpreter.cpp line_table.cpp running_walk.cpp runtime.cpp thread.cpp thread_names.cpp
    await_chain.cpp greenlets.cpp variables.cpp waits.cpp
    asyncio/futures.cpp asyncio/linking.cpp asyncio/registry.cpp asyncio/task_reader.cpp
    layout/read_layout.cpp layout/schemas.cpp
    objects/attributes.cpp objects/containers.cpp objects/repr.cpp objects/scalars.cpp objects/secrets.cpp
  USES pystack_image pystack_profile pystack_target spdlog::spdlog)
