add_subdirectory(emulator)
add_subdirectory(kernel)
add_subdirectory(engine)

# What card.sh runs and packs.
add_custom_target(card_programs)
add_dependencies(card_programs weft_cli api_test gpu_kernel_test)
foreach(module weft-gpu-hip weft-gpu-cuda)
  if(TARGET ${module})
    add_dependencies(card_programs ${module})
  endif()
endforeach()

if(NOT WEFT_SANITIZERS)
  add_test(NAME gpu.Card.RunsAMovedBundleAndReportsWhatHappened
           COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/card_test.sh ${PROJECT_BINARY_DIR})
  set_tests_properties(gpu.Card.RunsAMovedBundleAndReportsWhatHappened PROPERTIES TIMEOUT 300)
endif()
