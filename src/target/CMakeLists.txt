pystack_layer(target SOURCES kernel_wait.cpp mirror.cpp page_cache.cpp target.cpp USES pystack_base)
