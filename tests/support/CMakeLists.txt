add_library(weft_test_support STATIC
  buffer.cc cluster.cc device.cc driver.cc elements.cc inputs.cc process.cc ranks.cc results.cc stream.cc)
target_include_directories(weft_test_support PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(weft_test_support PUBLIC weft weft_emulator GTest::gtest Threads::Threads)
weft_compile_as_one(weft_test_support)
