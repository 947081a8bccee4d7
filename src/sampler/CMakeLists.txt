pystack_layer(sampler
  SOURCES cpu_filter.cpp follower.cpp native_recorder.cpp process_recorder.cpp sampler.cpp schedule.cpp
    task_stacks.cpp thread_roster.cpp
  USES pystack_diagnosis)
