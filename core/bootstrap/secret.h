#pragma once

#include <array>
#include <cstdint>
#include <cstring>
#include <string_view>

namespace weft::bootstrap {

// A key, a nonce or a proof.
using Secret = std::array<unsigned char, 32>;

Secret random_secret();

// A keyed hash of the text, which reveals nothing of the key.
Secret derive(const Secret& key, std::string_view text);

// Compares in constant time.
bool same_secret(const Secret& a, const Secret& b);

inline std::string_view bytes_of(const Secret& secret) {
  return {reinterpret_cast<const char*>(secret.data()), secret.size()};
}

inline uint64_t first_word(const Secret& secret) {
  uint64_t word = 0;
  std::memcpy(&word, secret.data(), sizeof word);
  return word;
}

}  // namespace weft::bootstrap
