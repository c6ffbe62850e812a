weft_test(schedule OPTIMIZED SOURCES checker.cc checker_test.cc choice_test.cc schedules_test.cc USES weft_schedule)
