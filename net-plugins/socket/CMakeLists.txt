weft_plugin(nccl-net-socket connection.cc devices.cc handshake.cc plugin.cc)
weft_compile_as_one(nccl-net-socket)
