# Writes a C++ source that defines `pystack::NAME`, a std::string_view of the bytes of INPUT, as HEADER declares it.
#   cmake -DINPUT=file -DOUTPUT=file.cpp -DHEADER=folder/header.h -DNAME=kName -P embed.cmake
# With -DDIGEST=ON, it also defines `NAMEDigest`: their SHA-256 in hexadecimal.
cmake_minimum_required(VERSION 3.22)

file(READ "${INPUT}" hex HEX)
string(LENGTH "${hex}" digits)
math(EXPR size "${digits} / 2")

string(REPEAT "." 48 line)
string(REGEX REPLACE "(${line})" "\\1\"\n    \"" lines "${hex}")
string(REGEX REPLACE "([0-9a-f][0-9a-f])" "\\\\x\\1" bytes "${lines}")

cmake_path(GET INPUT FILENAME source)
file(WRITE "${OUTPUT}" "// Generated from ${source} by cmake/embed.cmake.
#include \"${HEADER}\"

#ifdef __clang__
#pragma clang diagnostic ignored \"-Woverlength-strings\"
#endif

const std::string_view pystack::${NAME}{
    \"${bytes}\",
    ${size}};
")

if(DIGEST)
  file(SHA256 "${INPUT}" digest)
  file(APPEND "${OUTPUT}" "const std::string_view pystack::${NAME}Digest = \"${digest}\";\n")
endif()
