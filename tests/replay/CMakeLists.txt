set(sources jobs.cc divergence_test.cc files_test.cc record_test.cc ../cli/shell.cc)
set(needs nccl-profiler-record)
if(NOT WEFT_SANITIZERS STREQUAL "thread")
  list(APPEND sources replay_test.cc script_test.cc)
  list(APPEND needs weft_cli faulty_library nccl-tuner-table)
endif()
weft_test(replay SOURCES ${sources} USES weft_recording weft_profilers weft_test_support ${CMAKE_DL_LIBS})
target_compile_definitions(replay_test PRIVATE WEFT_BIN_DIRECTORY="${PROJECT_BINARY_DIR}/bin"
                                               FAULTY_LIBRARY="${PROJECT_BINARY_DIR}/tests/cli/libfaulty_library.so"
                                               RECORD_PLUGIN="$<TARGET_FILE:nccl-profiler-record>"
                                               SAMPLE="${CMAKE_CURRENT_SOURCE_DIR}/version-1")
add_dependencies(replay_test ${needs})
