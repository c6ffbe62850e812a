add_library(faulty_library MODULE faulty_library.c)
target_link_libraries(faulty_library PRIVATE weft_sdk ${CMAKE_DL_LIBS})
set_target_properties(faulty_library PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

add_executable(scripted_rank scripted_rank.c)
target_link_libraries(scripted_rank PRIVATE weft)

function(faulty_plugin kind)
  add_library(faulty_${kind} MODULE faulty_${kind}.c)
  target_link_libraries(faulty_${kind} PRIVATE weft_sdk Threads::Threads)
  target_compile_options(faulty_${kind} PRIVATE -Wno-unused-parameter -Wno-unused-result)
  set_target_properties(faulty_${kind} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  add_dependencies(cli_test faulty_${kind})
endfunction()

find_package(nlohmann_json CONFIG REQUIRED)
weft_test(cli SOURCES bench_test.cc check_test.cc new_test.cc run_test.cc shell.cc status_test.cc
              USES nlohmann_json::nlohmann_json weft_emulator)
target_compile_definitions(cli_test PRIVATE WEFT_BIN_DIRECTORY="$<TARGET_FILE_DIR:weft_cli>"
                                            FAULTY_LIBRARY="$<TARGET_FILE:faulty_library>"
                                            FAKES="${CMAKE_CURRENT_BINARY_DIR}"
                                            PLUGINS="${WEFT_PLUGIN_DIRECTORY}")
target_compile_options(cli_test PRIVATE -O0) # It only waits for other processes.
add_dependencies(cli_test weft_cli faulty_library scripted_rank nccl-env-directory)
foreach(kind net tuner profiler env)
  faulty_plugin(${kind})
endforeach()
