find_package(Threads REQUIRED)
pystack_layer(platform USES pystack_target Threads::Threads ${CMAKE_DL_LIBS})

if(WIN32)
  include(windows/windows.cmake)
endif()
