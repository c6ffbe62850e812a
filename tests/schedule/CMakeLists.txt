weft_test(schedule OPTIMIZED SOURCES checker.cc checker_test.cc choice_test.cc hierarchical_test.cc schedules_test.cc
          USES weft_schedule)

if(WEFT_SANITIZERS)
  return()
endif()
add_executable(prediction prediction.cc)
target_include_directories(prediction PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(prediction PRIVATE weft_schedule)
target_compile_options(prediction PRIVATE -O0)
add_test(NAME schedule.Prediction.IsCurrentInTheDocs
         COMMAND bash -c [[diff <("$0") <(sed -n '/^| Ranks |/,/^$/{/./p}' "$1")]] $<TARGET_FILE:prediction>
                 ${PROJECT_SOURCE_DIR}/docs/hierarchy.md)
