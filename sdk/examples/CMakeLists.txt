add_executable(all_reduce all_reduce.c)
target_link_libraries(all_reduce PRIVATE weft)

add_test(NAME examples.all_reduce COMMAND weft_cli run -n 4 $<TARGET_FILE:all_reduce>)
set_tests_properties(examples.all_reduce PROPERTIES ENVIRONMENT
                     "NCCL_SOCKET_IFNAME=lo;NCCL_CONF_FILE=/dev/null;WEFT_SYSTEM_CONF_DIR=/nonexistent" TIMEOUT 60)
