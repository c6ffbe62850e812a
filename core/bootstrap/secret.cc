#include "bootstrap/secret.h"

#include <sodium.h>
#include <unistd.h>

#include "base/error.h"

namespace weft::bootstrap {

// Not libsodium's generator, which aborts the process when the kernel refuses.
Secret random_secret() {
  Secret secret;
  if (getentropy(secret.data(), secret.size()) != 0) fail_system("get random bytes");
  return secret;
}

// HMAC has one implementation in libsodium, so it needs no sodium_init, which would start that generator.
Secret derive(const Secret& key, std::string_view text) {
  static_assert(sizeof(Secret) == crypto_auth_KEYBYTES && crypto_auth_BYTES == 32);
  Secret hash;
  crypto_auth(hash.data(), reinterpret_cast<const unsigned char*>(text.data()), text.size(), key.data());
  return hash;
}

bool same_secret(const Secret& a, const Secret& b) { return crypto_verify_32(a.data(), b.data()) == 0; }

}  // namespace weft::bootstrap
