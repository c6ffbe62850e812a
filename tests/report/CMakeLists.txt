find_package(fmt REQUIRED)
find_package(nlohmann_json CONFIG REQUIRED)

add_executable(late_rank late_rank.c)
target_link_libraries(late_rank PRIVATE weft)
add_dependencies(late_rank nccl-profiler-record nccl-profiler-trace)

weft_test(report SOURCES analysis_test.cc command_test.cc input_test.cc simulation.cc ../cli/shell.cc
                 USES weft_report fmt::fmt nlohmann_json::nlohmann_json)
target_compile_definitions(report_test PRIVATE WEFT_BIN_DIRECTORY="$<TARGET_FILE_DIR:weft_cli>"
                                               LATE_RANK="$<TARGET_FILE:late_rank>")
add_dependencies(report_test weft_cli late_rank)

add_executable(report_bench EXCLUDE_FROM_ALL report_bench.cc simulation.cc)
target_include_directories(report_bench PRIVATE ..)
target_compile_definitions(report_bench PRIVATE WEFT="$<TARGET_FILE:weft_cli>")
target_link_libraries(report_bench PRIVATE fmt::fmt)
weft_compile_as_one(report_bench)
add_dependencies(report_bench weft_cli)
