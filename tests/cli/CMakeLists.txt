add_library(faulty_library MODULE faulty_library.c)
target_link_libraries(faulty_library PRIVATE weft_sdk ${CMAKE_DL_LIBS})
set_target_properties(faulty_library PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

find_package(nlohmann_json CONFIG REQUIRED)
weft_test(cli SOURCES bench_test.cc run_test.cc shell.cc USES nlohmann_json::nlohmann_json)
target_compile_definitions(cli_test PRIVATE WEFT_BIN_DIRECTORY="$<TARGET_FILE_DIR:weft_cli>"
                                            FAULTY_LIBRARY="$<TARGET_FILE:faulty_library>")
target_compile_options(cli_test PRIVATE -O0) # It only waits for other processes.
add_dependencies(cli_test weft_cli faulty_library)
