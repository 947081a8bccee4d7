# Joins a JavaScript module and all that it imports into one, each after its imports, so that a page can hold it inline.
# An import must read `import { a, b } from "./file.js";`, and no two modules may declare the same top-level name.
#   cmake -DENTRY=folder/main.js -DOUTPUT=file.js -P join_modules.cmake
cmake_minimum_required(VERSION 3.22)

cmake_path(GET ENTRY PARENT_PATH folder)
cmake_path(GET ENTRY FILENAME first)

function(add_module name)
  get_property(seen GLOBAL PROPERTY seen_${name})
  if(seen)
    return()
  endif()
  set_property(GLOBAL PROPERTY seen_${name} TRUE)
  file(READ "${folder}/${name}" text)
  while(text MATCHES "\nimport {[^}]*} from \"\\./([a-z_]+\\.js)\";")
    string(REPLACE "${CMAKE_MATCH_0}" "" text "${text}")
    add_module(${CMAKE_MATCH_1})
  endwhile()
  file(APPEND "${OUTPUT}" "${text}\n")
endfunction()

file(WRITE "${OUTPUT}" "")
add_module(${first})
