weft_layer(bootstrap COLD
  SOURCES channel.cc family.cc job_id.cc loop.cc mesh.cc rendezvous.cc root.cc roster.cc secret.cc socket.cc
          usher.cc
  USES weft_base PkgConfig::sodium)
