add_subdirectory(emulator)

if(NOT WEFT_SANITIZERS)
  add_test(NAME gpu.Card.RunsAMovedBundleAndReportsWhatHappened
           COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/card_test.sh ${PROJECT_BINARY_DIR})
  set_tests_properties(gpu.Card.RunsAMovedBundleAndReportsWhatHappened PROPERTIES TIMEOUT 300)
endif()
add_subdirectory(kernel)
add_subdirectory(engine)
