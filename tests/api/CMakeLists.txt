weft_test(api
  SOURCES bad_input_test.cc call_check_test.cc collectives_test.cc failures_test.cc gpu_test.cc groups_test.cc
          life_cycle_test.cc machines_test.cc reshaping_test.cc streams_test.cc surroundings_test.cc
          one_sided_test.cc suspend_test.cc variants_test.cc
  USES weft_test_support)
add_library(awkward_net MODULE awkward_net.cc)
target_link_libraries(awkward_net PRIVATE weft_sdk ${CMAKE_DL_LIBS})
# Paths are relative to the test program, which may be moved to another machine.
file(RELATIVE_PATH plugins ${CMAKE_CURRENT_BINARY_DIR} ${WEFT_PLUGIN_DIRECTORY})
target_compile_definitions(awkward_net PRIVATE SOCKET_PLUGIN="${plugins}/$<TARGET_FILE_NAME:nccl-net-socket>")
set_target_properties(awkward_net PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
target_compile_definitions(api_test PRIVATE AWKWARD_NET="$<TARGET_FILE_NAME:awkward_net>")
add_dependencies(api_test nccl-net-socket awkward_net)

set(here ${CMAKE_CURRENT_SOURCE_DIR})
# A quick part of the same suite, on the emulator.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS quick.txt)
file(STRINGS quick.txt quick_tests REGEX "^[^#]")
foreach(test ${quick_tests})
  add_test(NAME api.Emulated.${test} COMMAND api_test --gtest_filter=${test})
  set_tests_properties(api.Emulated.${test} PROPERTIES ENVIRONMENT TEST_DEVICE=emulated TIMEOUT 300
                                                       FAIL_REGULAR_EXPRESSION "Running 0 tests")
endforeach()

function(isolated_test name mount_options test)
  add_test(NAME api.${name} COMMAND ${here}/isolated.sh ${mount_options} $<TARGET_FILE:api_test> ${test})
  set_tests_properties(api.${name} PROPERTIES TIMEOUT 300)
endfunction()
isolated_test(SharedMemoryFolder.MayBeTiny size=4k OnHostConfined.RanksNeedNoSharedMemoryFolder)
isolated_test(SharedMemoryFolder.MayBeReadOnly ro OnHostConfined.RanksNeedNoSharedMemoryFolder)
isolated_test(KilledRank.LeavesNothingBehind rw KilledRank.InTheMidstOfTransfersLeavesNoWrongResult)

set(include ${PROJECT_SOURCE_DIR}/sdk/include)
foreach(header nccl.h weft.h)
  set(flags -pedantic -Wall -Wextra -Werror -fsyntax-only -I${include} -include ${header} ${here}/headers.c)
  add_test(NAME api.Headers.${header}.IsC99 COMMAND ${CMAKE_C_COMPILER} -std=c99 -Wstrict-prototypes ${flags})
  add_test(NAME api.Headers.${header}.IsCxx11 COMMAND ${CMAKE_CXX_COMPILER} -x c++ -std=c++11 ${flags})
endforeach()

add_test(NAME api.Library.ExportsTheApiAndLinksNoDriver
         COMMAND ${here}/check_library.sh $<TARGET_FILE:weft> ${here}/nccl_functions.txt
                 ${include}/nccl.h ${include}/weft.h ${PROJECT_SOURCE_DIR}/core/api/undriven.h)
add_test(NAME api.Library.KeepsItsLayers COMMAND ${here}/check_layers.sh ${PROJECT_SOURCE_DIR})
