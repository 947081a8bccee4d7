# Code that does no work for each sample or each stack is optimized for size. That makes it about a third as large, and
# keeps the static program small.
if(MSVC)
  return()
endif()
set(for_size $<$<CONFIG:Release>:-Os>)

foreach(target pystack-sample pystack_cli pystack_corefile pystack_sources pystack_watch)
  target_compile_options(${target} PRIVATE ${for_size})
endforeach()

function(pystack_cold_files layer)
  foreach(name ${ARGN})
    set_property(SOURCE src/${layer}/${name}.cpp TARGET_DIRECTORY pystack_${layer}
      APPEND PROPERTY COMPILE_OPTIONS ${for_size})
  endforeach()
endfunction()
pystack_cold_files(base option_secrets secrets)
pystack_cold_files(dump capture/dump capture/dumped_native capture/dumped_wait capture/recheck capture/source_lines
  diagnosis/findings diagnosis/phrases diagnosis/verdict render/dump_json render/dump_text render/folding render/locals_text render/stack_text
  render/task_tree_text capture/dumped_pools capture/dumped_rank capture/hidden_timers capture/investigation capture/loop_judge capture/progress_watch
  capture/dumped_heap render/heap diagnosis/hangs diagnosis/outliers diagnosis/wait_chains diagnosis/wait_network saved/documents saved/json_tree saved/saved_dumps)
pystack_cold_files(formats callgrind/writer otlp/trace_link otlp/writer pstats/marshal pstats/reader pstats/stack_estimate pstats/writer
  collapsed/titles diff/json diff/page diff/text diff/wording html/page html/reader html/writer pprof/pyroscope
  pprof/values read_profile reading/file_kind reading/recording_field reading/amounts recording_fields
  speedscope/document speedscope/reader text/causes text/overview text/summary text/writer viewers/firefox)
pystack_cold_files(native elf/elf_jit_sources elf/jit_registries)
pystack_cold_files(platform linux/access_rights linux/debuginfod linux/denial linux/fork_records linux/privileges linux/source_files
  linux/target_files linux/throttling linux/wait_subjects posix/command_lines posix/output_file posix/shell_line posix/spawn posix/sudo
  posix/terminal linux/cgroups linux/file_locks linux/kernel_view linux/open_files linux/process_health linux/sleep_age linux/sockets
  posix/host linux/resident_pages)
pystack_cold_files(profile compare/comparison compare/line_matcher compare/matcher compare/verdict
  call_graph resident_series transform/python_package excerpts breakdown call_log transform/blame transform/idle_pools transform/masking transform/merge)
pystack_cold_files(python inspect/bytecode inspect/callees inspect/context_variables inspect/pools inspect/requests inspect/state_digest tasks/greenlet_joins
  heap/census heap/heap_types heap/holder_tree layout/newer_version layout/read_layout runtime/collector_calls runtime/find_runtime runtime/shutdown_tracker)
pystack_cold_files(record follower rotation rotation_hook stacks/native_frames tags/exception_tags tags/instruction_tags
  tags/tag_values tags/variable_tags memory/call_paths memory/fault_account memory/fault_stacks memory/growth_account memory/memory_sink
  sinks/resident_sink)
pystack_cold_files(snapshot family known_runtimes)
pystack_cold_files(top activity_sink screen table view)
