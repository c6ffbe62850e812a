find_package(nlohmann_json CONFIG REQUIRED)
weft_test(config
  SOURCES env_plugin_test.cc files_test.cc log_test.cc params_test.cc ../cli/shell.cc
  USES weft_test_support weft_comm nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})
target_compile_definitions(config_test PRIVATE WEFT_BIN_DIRECTORY="$<TARGET_FILE_DIR:weft_cli>"
                                               FAKES="${CMAKE_CURRENT_BINARY_DIR}"
                                               BUNDLED="${WEFT_PLUGIN_DIRECTORY}"
                                               PARAMS_H="${PROJECT_SOURCE_DIR}/core/base/params.h")
target_compile_options(config_test PRIVATE -O0) # It mostly waits for other processes.
add_dependencies(config_test weft_cli nccl-env-directory)

foreach(flavour v1 v2 v3 hollow bare)
  add_library(nccl-env-${flavour} MODULE fake_env.c)
  target_link_libraries(nccl-env-${flavour} PRIVATE weft_sdk)
  target_compile_definitions(nccl-env-${flavour} PRIVATE FLAVOUR_${flavour})
  set_target_properties(nccl-env-${flavour} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}
                                                       C_VISIBILITY_PRESET hidden)
  add_dependencies(config_test nccl-env-${flavour})
endforeach()

set(reference ${CMAKE_CURRENT_SOURCE_DIR}/reference.sh)
set(page ${PROJECT_SOURCE_DIR}/docs/settings.md)
add_test(NAME config.Reference.IsCurrent COMMAND ${WEFT_OWN_SETTINGS} ${reference} check $<TARGET_FILE:weft_cli> ${page})
add_custom_target(settings_page COMMAND ${reference} write $<TARGET_FILE:weft_cli> ${page})
