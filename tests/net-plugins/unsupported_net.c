/* A plugin of only a version that is too old and one that is too new. */
const char* ncclNetPlugin_v5[32] = {"Old"};
const char* ncclNetPlugin_v13[32] = {"New"};
