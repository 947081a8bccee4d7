pystack_layer(target SOURCES mirror.cpp page_cache.cpp target.cpp USES pystack_base)
