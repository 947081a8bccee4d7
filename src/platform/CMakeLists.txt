find_package(Threads REQUIRED)
pystack_layer(platform USES pystack_target Threads::Threads ${CMAKE_DL_LIBS})
