# Compiles the scripts, stylesheets and markup of the pages into a library.

add_library(pystack_web STATIC)
target_link_libraries(pystack_web PUBLIC pystack_base)
set(assets ${CMAKE_CURRENT_LIST_DIR})

# Further arguments go to embed.cmake.
function(pystack_embed_asset input name)
  set(output ${CMAKE_CURRENT_BINARY_DIR}/${name}.cpp)
  set(script ${PROJECT_SOURCE_DIR}/cmake/embed.cmake)
  add_custom_command(
    OUTPUT ${output}
    COMMAND ${CMAKE_COMMAND} -DINPUT=${input} -DOUTPUT=${output} -DHEADER=web/assets.h -DNAME=${name}
            ${ARGN} -P ${script}
    DEPENDS ${input} ${script}
    COMMENT "Embedding ${name}"
    VERBATIM)
  target_sources(pystack_web PRIVATE ${output})
endfunction()

file(GLOB_RECURSE modules CONFIGURE_DEPENDS ${assets}/*.js)

# As `pystack_embed_asset`, for a module and all that it imports.
function(pystack_embed_script entry name)
  set(joined ${CMAKE_CURRENT_BINARY_DIR}/${name}.js)
  set(script ${PROJECT_SOURCE_DIR}/cmake/join_modules.cmake)
  add_custom_command(
    OUTPUT ${joined}
    COMMAND ${CMAKE_COMMAND} -DENTRY=${entry} -DOUTPUT=${joined} -P ${script}
    DEPENDS ${modules} ${script}
    VERBATIM)
  pystack_embed_asset(${joined} ${name} ${ARGN})
endfunction()

pystack_embed_asset(${assets}/flame_graph.css kFlameGraphStyle)
pystack_embed_script(${assets}/flame_graph.js kFlameGraphScript)
pystack_embed_asset(${assets}/report/page.html kReportMarkup)
pystack_embed_asset(${assets}/report/report.css kReportStyle -DDIGEST=ON)
pystack_embed_script(${assets}/report/main.js kReportScript -DDIGEST=ON)
