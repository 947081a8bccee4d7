# CPack runs this on the staged files. It puts those of a .deb where Debian looks for them.
if(CPACK_GENERATOR STREQUAL "DEB")
  set(share ${CPACK_TEMPORARY_DIRECTORY}/usr/share)
  file(RENAME ${share}/doc/pystack-sample/LICENSE ${share}/doc/pystack-sample/copyright)
  if(EXISTS ${share}/man)
    file(RENAME ${share}/zsh/site-functions ${share}/zsh/vendor-completions)
    execute_process(COMMAND gzip -9n ${share}/man/man1/pystack-sample.1 COMMAND_ERROR_IS_FATAL ANY)
  endif()
endif()
