weft_layer(comm SOURCES audit.cc communicator.cc config.cc receipts.cc tuning.cc user_operators.cc USES weft_host)
weft_compile_as_one(weft_comm)
