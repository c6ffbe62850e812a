add_library(weft_sdk INTERFACE)
target_include_directories(weft_sdk INTERFACE ${CMAKE_CURRENT_SOURCE_DIR}/include)
install(DIRECTORY include/ DESTINATION include)
