# Joins a JavaScript module and all that it imports into one script, each after its imports, so that a page can hold it
# inline. An import must read `import { a, b } from "./file.js";`, and no two modules may declare the same top-level name.
# Indentation and the comments that begin a line are left out, which saves a third. So no string may span lines.
#   cmake -DENTRY=folder/main.js -DOUTPUT=file.js -P join_modules.cmake
cmake_minimum_required(VERSION 3.22)

function(add_module path)
  cmake_path(NORMAL_PATH path)
  get_property(seen GLOBAL PROPERTY seen_${path})
  if(seen)
    return()
  endif()
  set_property(GLOBAL PROPERTY seen_${path} TRUE)
  cmake_path(GET path PARENT_PATH folder)
  file(READ "${path}" text)
  while(text MATCHES "\nimport {[^}]*} from \"([a-z_./]+\\.js)\";")
    string(REPLACE "${CMAKE_MATCH_0}" "" text "${text}")
    add_module("${folder}/${CMAKE_MATCH_1}")
  endwhile()
  string(REPLACE "\nexport " "\n" text "${text}")
  string(REGEX REPLACE "\n */\\*\\*[^*]*(\\*[^/][^*]*)*\\*/" "\n" text "\n${text}")
  string(REGEX REPLACE "\n *//[^\n]*" "" text "${text}")
  string(REGEX REPLACE "\n[ \n]+" "\n" text "${text}")
  file(APPEND "${OUTPUT}" "${text}\n")
endfunction()

file(WRITE "${OUTPUT}" "\"use strict\";\n")
add_module("${ENTRY}")
