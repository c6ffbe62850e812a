# cmake -DDIRECTORY=... -P compile.cmake -- COMMAND...: runs a compiler in an empty directory, and keeps its log.
math(EXPR last "${CMAKE_ARGC} - 1")
foreach(i RANGE 5 ${last})
  list(APPEND command "${CMAKE_ARGV${i}}")
endforeach()
file(REMOVE_RECURSE ${DIRECTORY})
file(MAKE_DIRECTORY ${DIRECTORY})
execute_process(COMMAND ${command} WORKING_DIRECTORY ${DIRECTORY} RESULT_VARIABLE status
                OUTPUT_VARIABLE log ERROR_VARIABLE log)
file(WRITE ${DIRECTORY}/log "${log}")
if(NOT status EQUAL 0)
  message(NOTICE "${log}")
  message(FATAL_ERROR "The kernel did not compile: ${status}")
endif()
