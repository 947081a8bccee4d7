# Code that does no work for each sample or each stack is optimized for size. That makes it about a third as large, and
# keeps the static program under 6 MB.
if(MSVC)
  return()
endif()
set(for_size $<$<CONFIG:Release>:-Os>)

foreach(target pystack-sample pystack_cli pystack_corefile)
  target_compile_options(${target} PRIVATE ${for_size})
endforeach()

function(pystack_cold_files layer)
  foreach(name ${ARGN})
    set_property(SOURCE src/${layer}/${name}.cpp TARGET_DIRECTORY pystack_${layer}
      APPEND PROPERTY COMPILE_OPTIONS ${for_size})
  endforeach()
endfunction()
pystack_cold_files(base option_secrets secrets)
pystack_cold_files(diagnosis findings phrases verdict)
pystack_cold_files(input collapsed_titles file_kind html pprof_values read_profile recording_field speedscope
  speedscope_json weights)
pystack_cold_files(output diff_report dump_json dump_text html html_diff html_page pyroscope stack_text summary
  task_tree_text)
pystack_cold_files(platform linux/access_rights linux/debuginfod linux/denial linux/privileges linux/source_files
  linux/target_files linux/wait_subjects posix/command_lines posix/output_file posix/shell_line posix/spawn posix/sudo
  posix/terminal)
pystack_cold_files(profile excerpts masking recording_fields)
pystack_cold_files(python find_runtime objects/repr)
pystack_cold_files(snapshot dump dumped_native dumped_wait family second_look source_lines)
pystack_cold_files(top screen table)
