set(socket_plugin SOCKET_PLUGIN="$<TARGET_FILE:nccl-net-socket>")

set(sources actor.cc chaos_test.cc crowd_test.cc dead_ends_test.cc fuzz.cc fuzz_test.cc network.cc plan.cc round.cc
            strangers_test.cc wire.cc)
# UBSan needs two descriptors to check a virtual call, and reports an error if it cannot get them.
if(NOT WEFT_SANITIZERS)
  list(APPEND sources open_files_test.cc)
endif()
weft_test(chaos SOURCES ${sources} USES weft_test_support weft_bootstrap ${CMAKE_DL_LIBS})
target_compile_definitions(chaos_test PRIVATE ${socket_plugin})
add_dependencies(chaos_test nccl-net-socket)

add_executable(scale_bench EXCLUDE_FROM_ALL scale_bench.cc $<TARGET_OBJECTS:weft_test_main>)
target_link_libraries(scale_bench PRIVATE weft_test_support weft_base GTest::gmock)
add_dependencies(scale_bench nccl-net-socket)

if(WEFT_SANITIZERS MATCHES "fuzzer-no-link")
  add_executable(fuzzer fuzz.cc fuzz_main.cc network.cc wire.cc)
  target_link_libraries(fuzzer PRIVATE weft_test_support weft_bootstrap ${CMAKE_DL_LIBS})
  target_compile_definitions(fuzzer PRIVATE ${socket_plugin})
  target_compile_options(fuzzer PRIVATE -O0 -fno-sanitize=fuzzer-no-link)
  target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
  add_dependencies(fuzzer nccl-net-socket)
  weft_compile_as_one(fuzzer)
endif()
