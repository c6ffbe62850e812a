foreach(example all_reduce recover)
  add_executable(${example} ${example}.c)
  target_link_libraries(${example} PRIVATE weft)
endforeach()

add_test(NAME examples.all_reduce COMMAND weft_cli run -n 4 $<TARGET_FILE:all_reduce>)
add_test(NAME examples.recover COMMAND recover)
set_tests_properties(examples.all_reduce examples.recover PROPERTIES ENVIRONMENT
                     "NCCL_SOCKET_IFNAME=lo;NCCL_CONF_FILE=/dev/null;WEFT_SYSTEM_CONF_DIR=/nonexistent" TIMEOUT 60)
