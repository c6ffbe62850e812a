# CMake searches beside each folder of the PATH. A conda environment there has some of the libraries, such as
# PyTorch's fmt, and they do not mix with the system's others. So it counts only if it is asked for.
function(weft_ignore_conda)
  cmake_path(CONVERT "$ENV{PATH}" TO_CMAKE_PATH_LIST folders)
  cmake_path(CONVERT "$ENV{CMAKE_PREFIX_PATH}" TO_CMAKE_PATH_LIST asked_for)
  list(APPEND asked_for ${CMAKE_PREFIX_PATH})
  foreach(folder IN LISTS folders)
    get_filename_component(prefix "${folder}/.." ABSOLUTE)
    if(EXISTS "${prefix}/conda-meta" AND NOT prefix IN_LIST asked_for)
      list(APPEND CMAKE_IGNORE_PREFIX_PATH "${prefix}")
    endif()
  endforeach()
  set(CMAKE_IGNORE_PREFIX_PATH ${CMAKE_IGNORE_PREFIX_PATH} PARENT_SCOPE)
endfunction()

weft_ignore_conda()
