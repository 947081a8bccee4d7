# Adds the flame graph to pystack_output, with its script and stylesheet compiled in.

function(pystack_embed_asset asset name)
  set(input ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/assets/${asset})
  set(output ${CMAKE_CURRENT_BINARY_DIR}/${asset}.cpp)
  set(script ${PROJECT_SOURCE_DIR}/cmake/embed.cmake)
  add_custom_command(
    OUTPUT ${output}
    COMMAND ${CMAKE_COMMAND} -DINPUT=${input} -DOUTPUT=${output} -DHEADER=output/assets/assets.h -DNAME=${name}
            -P ${script}
    DEPENDS ${input} ${script}
    COMMENT "Embedding ${asset}"
    VERBATIM)
  target_sources(pystack_output PRIVATE ${output})
endfunction()

target_sources(pystack_output PRIVATE ${CMAKE_CURRENT_LIST_DIR}/flame_colors.cpp
                                      ${CMAKE_CURRENT_LIST_DIR}/flame_layout.cpp ${CMAKE_CURRENT_LIST_DIR}/svg.cpp)
pystack_embed_asset(flame_graph.css kFlameGraphStyle)
pystack_embed_asset(flame_graph.js kFlameGraphScript)
