find_package(fmt REQUIRED)

add_library(weft_profilers STATIC common/call.cc common/calls_from_events.cc common/output_file.cc common/text.cc
                                  common/writer.cc)
target_include_directories(weft_profilers PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(weft_profilers PUBLIC weft_sdk fmt::fmt Threads::Threads PRIVATE Boost::headers)
weft_compile_as_one(weft_profilers)
weft_cold(weft_profilers)

# weft_profiler(NAME SOURCE...): libnccl-profiler-NAME.so.
function(weft_profiler name)
  weft_plugin(nccl-profiler-${name} ${ARGN})
  target_link_libraries(nccl-profiler-${name} PRIVATE weft_profilers)
  # NCCL unloads a profiler after its last communicator, and the next would then begin a second file.
  target_link_options(nccl-profiler-${name} PRIVATE LINKER:-z,nodelete)
endfunction()

weft_profiler(trace trace/events.cc trace/plugin.cc trace/trace_file.cc)
weft_profiler(metrics metrics/exposition.cc metrics/plugin.cc)
weft_profiler(record record/journal.cc record/plugin.cc)
