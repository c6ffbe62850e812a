weft_test(link SOURCES shm_link_test.cc USES weft_link)
