# A sanitized library cannot be loaded by the plain programs that this test builds.
if(NOT WEFT_SANITIZERS)
  add_test(NAME sdk.WorksOutsideTheTreeFromAnInstallThatHasMoved
           COMMAND ${WEFT_OWN_SETTINGS} ${CMAKE_CURRENT_SOURCE_DIR}/outside_the_tree.sh
                   ${PROJECT_SOURCE_DIR} ${PROJECT_BINARY_DIR})
  set_tests_properties(sdk.WorksOutsideTheTreeFromAnInstallThatHasMoved PROPERTIES
                       ENVIRONMENT "CC=${CMAKE_C_COMPILER};CXX=${CMAKE_CXX_COMPILER}" TIMEOUT 600)
endif()
