/* A library with room for one table, which the test program fills in. */
__attribute__((visibility("default"))) void* TABLE[64];
