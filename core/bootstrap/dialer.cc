#include "bootstrap/dialer.h"

#include "base/error.h"

namespace weft::bootstrap {

Dialer Dialer::to_users(const SocketAddress& address) {
  Dialer dialer({address}, {});
  dialer.is_users_ = true;
  return dialer;
}

Fd Dialer::dial() {
  if (Fd local = local_name_ ? dial_local(*local_name_) : Fd()) return local;
  for (;;) {
    try {
      return dial_tcp(itinerary_.address(), is_users_);
    } catch (const Error& error) {  // This machine may lack only that address's family.
      if (!itinerary_.rule_out(error.what(), false)) throw;
    }
  }
}

}  // namespace weft::bootstrap
