#pragma once

namespace weft::cli {

// Programs that this process starts get Weft where they ask for NCCL's or RCCL's library.
void select_drop_in();

}  // namespace weft::cli
