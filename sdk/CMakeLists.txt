add_library(weft_sdk INTERFACE)
target_include_directories(weft_sdk INTERFACE ${CMAKE_CURRENT_SOURCE_DIR}/include)

# The package holds no absolute path, so the build tree and an install get the same files.
include(CMakePackageConfigHelpers)
set(lib ${PROJECT_BINARY_DIR}/lib)
configure_file(package/WeftConfig.cmake ${lib}/cmake/Weft/WeftConfig.cmake COPYONLY)
configure_file(package/WeftPlugin.cmake ${lib}/cmake/Weft/WeftPlugin.cmake COPYONLY)
configure_file(${PROJECT_SOURCE_DIR}/cmake/plugin.map ${lib}/cmake/Weft/plugin.map COPYONLY)
write_basic_package_version_file(${lib}/cmake/Weft/WeftConfigVersion.cmake COMPATIBILITY SameMajorVersion)
configure_file(package/weft.pc.in ${lib}/pkgconfig/weft.pc @ONLY)
configure_file(package/weft-sdk.pc.in ${lib}/pkgconfig/weft-sdk.pc @ONLY)
install(DIRECTORY ${lib}/cmake ${lib}/pkgconfig DESTINATION lib)

# A project that builds Weft itself, by FetchContent or add_subdirectory, gets the package's names.
add_library(weft_sdk_for_users INTERFACE)
target_link_libraries(weft_sdk_for_users INTERFACE weft_sdk)
target_compile_features(weft_sdk_for_users INTERFACE cxx_std_20)
add_library(Weft::sdk ALIAS weft_sdk_for_users)
include(${lib}/cmake/Weft/WeftPlugin.cmake)

file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/share/weft)
file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/include ${PROJECT_BINARY_DIR}/include SYMBOLIC)
file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/templates ${PROJECT_BINARY_DIR}/share/weft/templates SYMBOLIC)
install(DIRECTORY include DESTINATION .)
install(DIRECTORY templates DESTINATION share/weft)
