find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)
include(GoogleTest)
set(WEFT_OWN_SETTINGS ${CMAKE_CURRENT_SOURCE_DIR}/support/own_settings.sh)

# weft_test(NAME [OPTIMIZED] SOURCES ... USES ...): the GoogleTest program NAME_test. Its traffic stays on
# loopback. Optimizing a test takes longer than it saves, unless the test's own code does the work.
function(weft_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "OPTIMIZED" "" "SOURCES;USES")
  add_executable(${name}_test ${arg_SOURCES} $<TARGET_OBJECTS:weft_test_main>)
  target_include_directories(${name}_test PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_link_libraries(${name}_test PRIVATE GTest::gmock rapidcheck ${arg_USES})
  weft_compile_as_one(${name}_test)
  if(NOT arg_OPTIMIZED)
    # UBSan's checks of GoogleTest's macros would add a third to the build, and find nothing in Weft.
    target_compile_options(${name}_test PRIVATE -O0 -fno-sanitize=undefined)
  endif()
  gtest_discover_tests(${name}_test DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 NO_PRETTY_VALUES
                       TEST_PREFIX ${name}. PROPERTIES TIMEOUT 300)
endfunction()

add_library(weft_test_main OBJECT support/main.cc)
target_link_libraries(weft_test_main PRIVATE GTest::gmock)

foreach(folder support gpu base link net-plugins api life_cycle tuner profiler profiler-plugins replay chaos)
  add_subdirectory(${folder})
endforeach()

# The checker proves a schedule's bounds itself, and the other tests run each under the sanitizers.
if(NOT WEFT_SANITIZERS)
  add_subdirectory(schedule)
endif()

# These have no threads for TSan to watch.
if(NOT WEFT_SANITIZERS STREQUAL "thread")
  add_subdirectory(${PROJECT_SOURCE_DIR}/sdk/examples ${PROJECT_BINARY_DIR}/sdk/examples)
  foreach(folder kernels plugin cli report tuning config sdk networks)
    add_subdirectory(${folder})
  endforeach()
else()
  set_target_properties(weft_cli weft_bench weft_check weft_tune PROPERTIES EXCLUDE_FROM_ALL ON)
endif()
