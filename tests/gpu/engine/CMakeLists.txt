weft_test(gpu_engine
  SOURCES failures_test.cc launches_test.cc plugins_test.cc routes_test.cc ../../tuner/script.cc
  USES weft_test_support weft_emulator)
set_target_properties(gpu_engine_test PROPERTIES ENABLE_EXPORTS ON)  # The fake tuner calls back into it.

add_library(device_net MODULE device_net.cc)
target_link_libraries(device_net PRIVATE weft_sdk ${CMAKE_DL_LIBS})
target_compile_definitions(device_net PRIVATE SOCKET_PLUGIN="$<TARGET_FILE:nccl-net-socket>")
set_target_properties(device_net PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

# Only its name matters.
file(GENERATE OUTPUT fake_runtime.c CONTENT "int nothing;\n")
add_library(fake_runtime MODULE ${CMAKE_CURRENT_BINARY_DIR}/fake_runtime.c)
set_target_properties(fake_runtime PROPERTIES OUTPUT_NAME amdhip64
                                              LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

target_compile_definitions(gpu_engine_test PRIVATE
  DEVICE_NET="$<TARGET_FILE:device_net>" FAKE_PROFILER="$<TARGET_FILE:nccl-profiler-v7>"
  FAKE_RUNTIME="$<TARGET_FILE:fake_runtime>" WEFT_LIBRARY="$<TARGET_FILE:weft>"
  FAKES="$<TARGET_FILE_DIR:nccl-tuner-v6>")
add_dependencies(gpu_engine_test device_net fake_runtime nccl-net-socket nccl-profiler-v7 nccl-tuner-v6)
