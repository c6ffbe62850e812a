find_package(CLI11 CONFIG REQUIRED)
find_package(nlohmann_json CONFIG REQUIRED)

add_library(weft_check STATIC
  check/check.cc check/common_rules.cc check/env_rules.cc check/net_rules.cc check/net_speed.cc check/net_trial.cc
  check/profiler_rules.cc check/referee.cc check/remote.cc check/report.cc check/rule.cc check/side.cc check/traffic.cc check/trial.cc
  check/tuner_rules.cc check/wire.cc)
target_include_directories(weft_check PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_definitions(weft_check PUBLIC WEFT_VERSION="${PROJECT_VERSION}")
target_compile_options(weft_check PRIVATE -O0) # Its time goes to plugins, memcpy and memcmp.
target_link_libraries(weft_check PRIVATE weft weft_bootstrap weft_plugin nlohmann_json::nlohmann_json)
weft_compile_as_one(weft_check)

add_library(weft_status STATIC
  status/causes.cc status/gather.cc status/json.cc status/picture.cc status/status.cc status/text.cc)
target_include_directories(weft_status PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_options(weft_status PRIVATE -O0) # Its time goes to waiting.
target_link_libraries(weft_status PUBLIC weft_host nlohmann_json::nlohmann_json)
weft_compile_as_one(weft_status)

add_library(weft_bench STATIC
  bench/bench.cc bench/collective.cc bench/measure.cc bench/membership.cc bench/pattern.cc bench/plan.cc
  bench/report.cc bench/series.cc bench/workspace.cc
  run/binding.cc run/descendants.cc run/drop_in.cc run/launch.cc run/supervisor.cc)
target_include_directories(weft_bench PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_definitions(weft_bench PUBLIC WEFT_VERSION="${PROJECT_VERSION}")
target_link_libraries(weft_bench PUBLIC weft weft_base weft_gpu_device
                                 PRIVATE weft_kernels nlohmann_json::nlohmann_json PkgConfig::hwloc PkgConfig::sodium)
weft_compile_as_one(weft_bench)

add_subdirectory(replay)
add_subdirectory(report)

add_library(weft_tune STATIC
  tune/agenda.cc tune/contest.cc tune/rows.cc tune/site.cc tune/stopwatch.cc tune/table_file.cc tune/tune.cc)
target_link_libraries(weft_tune PUBLIC weft_bench weft_schedule PRIVATE weft_recording)
target_compile_options(weft_tune PRIVATE -O0)
weft_compile_as_one(weft_tune)

add_executable(weft_cli main.cc config.cc info.cc new.cc)
target_link_libraries(weft_cli PRIVATE weft weft_base weft_bench weft_check weft_gpu_device weft_kernels weft_plugin weft_replay weft_status weft_tune
                                       CLI11::CLI11 nlohmann_json::nlohmann_json PkgConfig::hwloc)
target_link_libraries(weft_cli PRIVATE weft_report)
set_target_properties(weft_cli PROPERTIES OUTPUT_NAME weft RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin
                                          INSTALL_RPATH $ORIGIN/../lib)
weft_compile_as_one(weft_cli)
add_executable(Weft::cli ALIAS weft_cli)
add_dependencies(weft_cli nccl-tuner-table weft_drop_in_nccl weft_drop_in_rccl)
add_dependencies(weft_cli nccl-profiler-metrics nccl-profiler-record nccl-profiler-trace)
foreach(optional nccl-net-verbs nccl-net-ucx)
  if(TARGET ${optional})
    add_dependencies(weft_cli ${optional})
  endif()
endforeach()
install(TARGETS weft_cli RUNTIME DESTINATION bin)

# Optimizing the parser and the JSON writer would only lengthen the build.
set_source_files_properties(main.cc config.cc bench/report.cc PROPERTIES COMPILE_OPTIONS -O0)
