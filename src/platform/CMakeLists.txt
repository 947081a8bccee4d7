find_package(Threads REQUIRED)
if(UNIX AND PYSTACK_TESTS)
  set(tested_anywhere macos/logic)
endif()
pystack_layer(platform USES pystack_target Threads::Threads ${CMAKE_DL_LIBS} ANYWAY ${tested_anywhere})

if(WIN32)
  include(windows/windows.cmake)
endif()
