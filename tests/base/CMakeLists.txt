weft_test(base SOURCES base_test.cc machine_test.cc USES weft_base)
