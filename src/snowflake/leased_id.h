// All that the generator needs from leases. src/leases implements it.
#pragma once

#include <optional>

#include "core/lease.h"

namespace snowflake
{

// The lease that this server holds or last held.
std::optional<Lease> current_lease();

// Waits briefly for a lease that ends after `tick_start`, and raises an error if none comes.
Lease await_lease(UnixTime tick_start);

// A tick that starts after this time should make its caller ask for a renewal.
UnixTime renewal_due(const Lease &lease);

// Asks for a lease that reaches well past `tick_start`, and does not wait for it.
void request_renewal(UnixTime tick_start);

// The lease's columns of snowflake_status.
struct LeaseStatus {
    const char *state = nullptr;
    std::optional<UnixTime> until;
    const char *last_error = nullptr;
};

LeaseStatus lease_status();

} // namespace snowflake
