weft_layer(comm COLD
  SOURCES assembly.cc audit.cc census.cc chore.cc communicator.cc config.cc offspring.cc receipts.cc roll_call.cc
          status_socket.cc tuning.cc user_operators.cc witness.cc
  USES weft_gpu)
