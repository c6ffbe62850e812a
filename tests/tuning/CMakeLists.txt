add_library(virtual_clock MODULE virtual_clock.c)
target_link_libraries(virtual_clock PRIVATE weft_sdk ${CMAKE_DL_LIBS})
set_target_properties(virtual_clock PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

weft_test(tuning SOURCES table_test.cc tune_test.cc ../cli/shell.cc USES weft_tune ${CMAKE_DL_LIBS})
target_compile_definitions(tuning_test PRIVATE WEFT_BIN_DIRECTORY="$<TARGET_FILE_DIR:weft_cli>"
                                               TABLE_TUNER="$<TARGET_FILE:nccl-tuner-table>"
                                               VIRTUAL_CLOCK="$<TARGET_FILE:virtual_clock>")
add_dependencies(tuning_test weft_cli nccl-profiler-record virtual_clock)
