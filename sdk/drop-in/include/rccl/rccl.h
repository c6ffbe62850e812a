/* RCCL's name for the header. */
#include "../nccl.h"
