add_library(weft_sdk INTERFACE)
target_include_directories(weft_sdk INTERFACE ${CMAKE_CURRENT_SOURCE_DIR}/include)

# The package holds no absolute path, so the build tree and an install get the same files.
include(CMakePackageConfigHelpers)
set(lib ${PROJECT_BINARY_DIR}/lib)
configure_file(package/WeftConfig.cmake ${lib}/cmake/Weft/WeftConfig.cmake COPYONLY)
configure_file(${PROJECT_SOURCE_DIR}/cmake/plugin.map ${lib}/cmake/Weft/plugin.map COPYONLY)
write_basic_package_version_file(${lib}/cmake/Weft/WeftConfigVersion.cmake COMPATIBILITY SameMajorVersion)
configure_file(package/weft.pc.in ${lib}/pkgconfig/weft.pc @ONLY)
configure_file(package/weft-sdk.pc.in ${lib}/pkgconfig/weft-sdk.pc @ONLY)
install(DIRECTORY ${lib}/cmake ${lib}/pkgconfig DESTINATION lib)

file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/share/weft)
file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/include ${PROJECT_BINARY_DIR}/include SYMBOLIC)
file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/templates ${PROJECT_BINARY_DIR}/share/weft/templates SYMBOLIC)
install(DIRECTORY include DESTINATION .)
install(DIRECTORY templates DESTINATION share/weft)
