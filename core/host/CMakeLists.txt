add_subdirectory(kernels)
weft_layer(host
  SOURCES batch.cc call_check.cc call_report.cc chooser.cc copy.cc engine.cc explanation.cc lookahead.cc mover.cc
          operation.cc plan.cc short_transfers.cc slot_writer.cc stream.cc trace.cc tuner_tables.cc one_sided.cc windows.cc
  USES weft_kernels weft_link)
set_source_files_properties(copy.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)  # It includes itself.
