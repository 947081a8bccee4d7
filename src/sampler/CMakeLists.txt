pystack_layer(sampler
  SOURCES cpu_filter.cpp follower.cpp process_recorder.cpp sampler.cpp schedule.cpp thread_roster.cpp
  USES pystack_snapshot)
