// Prints which net plugin a program in this place and environment gets.
#include <cstdio>
#include <exception>

#include "plugin/net.h"

int main() {
  try {
    std::fputs(weft::plugin::open_net({})->name().c_str(), stdout);
  } catch (const std::exception& error) {
    std::fputs(error.what(), stdout);
  }
}
