set(fakes ${CMAKE_CURRENT_BINARY_DIR}/fakes)

weft_test(tuner SOURCES script.cc sdk_test.cc steering_test.cc tuner_test.cc
                USES weft_test_support ${CMAKE_DL_LIBS})
target_compile_definitions(tuner_test PRIVATE FAKES="${fakes}")
set_target_properties(tuner_test PROPERTIES ENABLE_EXPORTS ON)  # The fakes call back into it.
add_dependencies(tuner_test nccl-net-socket)

# fake_tuner(NAME SOURCES ... DEFINE ...): libnccl-tuner-NAME.so.
function(fake_tuner name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;DEFINE")
  set(target nccl-tuner-${name})
  add_library(${target} MODULE ${arg_SOURCES})
  target_link_libraries(${target} PRIVATE weft_sdk ${CMAKE_DL_LIBS})
  target_compile_definitions(${target} PRIVATE ${arg_DEFINE})
  set_target_properties(${target} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${fakes})
  add_dependencies(tuner_test ${target})
endfunction()

foreach(version RANGE 2 8)
  fake_tuner(v${version} SOURCES fake_tuner.c DEFINE VERSION=${version})
endforeach()
fake_tuner(in-net SOURCES fake_tuner.c watched_net.c
                  DEFINE VERSION=6 SOCKET_PLUGIN="$<TARGET_FILE:nccl-net-socket>")
fake_tuner(tableless SOURCES layout.c)
fake_tuner(sdk SOURCES sdk_tuner.cc)
