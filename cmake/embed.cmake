# Writes a C++ source that defines `pystack::NAME`, a std::string_view of the text of INPUT, as HEADER declares it.
#   cmake -DINPUT=file -DOUTPUT=file.cpp -DHEADER=folder/header.h -DNAME=kName -P embed.cmake
# With -DDIGEST=ON, it also defines `NAMEDigest`: its SHA-256 in hexadecimal.
cmake_minimum_required(VERSION 3.22)

# On Windows, git and CMake end lines with CR LF. A browser makes that LF before it compares a script with its digest.
# Read as text, a file loses those CRs here too.
file(READ "${INPUT}" text)
string(HEX "${text}" hex)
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
  string(SHA256 digest "${text}")
  file(APPEND "${OUTPUT}" "const std::string_view pystack::${NAME}Digest = \"${digest}\";\n")
endif()
