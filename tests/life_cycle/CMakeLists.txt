set(fakes ${CMAKE_CURRENT_BINARY_DIR}/fakes)

weft_test(life_cycle
  SOURCES abort_test.cc audit_test.cc call_check_test.cc census_test.cc config_test.cc creation_test.cc
          ending_test.cc id_test.cc order_test.cc sabotage.cc seams.cc sweep_test.cc
  USES weft_test_support weft_comm ${CMAKE_DL_LIBS})
target_compile_definitions(life_cycle_test PRIVATE FAKES="${fakes}"
                                                   SOCKET_PLUGIN="$<TARGET_FILE:nccl-net-socket>")
set_target_properties(life_cycle_test PROPERTIES ENABLE_EXPORTS ON)  # It stands in for the C library.
add_dependencies(life_cycle_test nccl-net-socket)
# A sanitizer calls those functions before it is ready for instrumented code.
set_source_files_properties(sabotage.cc PROPERTIES COMPILE_OPTIONS "-O1;-fno-sanitize=all")

function(hollow_library name symbol)
  add_library(hollow-${name} MODULE hollow.c)
  target_compile_definitions(hollow-${name} PRIVATE TABLE=${symbol})
  set_target_properties(hollow-${name} PROPERTIES OUTPUT_NAME ${name} LIBRARY_OUTPUT_DIRECTORY ${fakes})
  add_dependencies(life_cycle_test hollow-${name})
endfunction()
hollow_library(nccl-net-fake ncclNetPlugin_v12)
hollow_library(nccl-tuner-fake ncclTunerPlugin_v5)
hollow_library(nccl-profiler-fake ncclProfiler_v5)
hollow_library(weft-gpu-hip weftGpuModule)

set(hostile ${CMAKE_CURRENT_SOURCE_DIR}/hostile.sh)
add_test(NAME life_cycle.Hostile.SettingsLeaveTestsAloneInAnyOrder
         COMMAND ${hostile} $<TARGET_FILE:life_cycle_test> --gtest_shuffle --gtest_repeat=2 --gtest_random_seed=1
                 --gtest_filter=Audit.*:CommConfig.*:Creation.*:Order.*:UniqueId.*)
if(NOT WEFT_SANITIZERS)
  add_test(NAME life_cycle.Hostile.SettingsLeaveOtherProgramsAlone
           COMMAND ${hostile} ${WEFT_OWN_SETTINGS} $<TARGET_FILE:weft_cli> run -n 2 $<TARGET_FILE:all_reduce>)
endif()
