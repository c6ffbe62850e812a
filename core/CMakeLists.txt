# From the bottom up: a folder uses only those before it.
add_subdirectory(base)
add_subdirectory(plugin)
add_subdirectory(schedule)
add_subdirectory(bootstrap)
add_subdirectory(link)
add_subdirectory(host)
add_subdirectory(comm)
add_subdirectory(api)
