foreach(example all_reduce recover)
  add_executable(${example} ${example}.c)
  target_link_libraries(${example} PRIVATE weft)
endforeach()

add_test(NAME examples.all_reduce
         COMMAND ${WEFT_OWN_SETTINGS} $<TARGET_FILE:weft_cli> run -n 4 $<TARGET_FILE:all_reduce>)
add_test(NAME examples.recover COMMAND ${WEFT_OWN_SETTINGS} $<TARGET_FILE:recover>)
set_tests_properties(examples.all_reduce examples.recover PROPERTIES TIMEOUT 60)
