// Finding out whether a store that is down has come back, without making a draw depend on it.
#pragma once

#include "segment/remote/attachment.h"

namespace snowflake
{

// The stores that the prefetch worker keeps trying.
class Probes
{
public:
    // Adds those of the attachment's stores that are down, as far as there is room. Each is tried
    // for a minute from now, so that a URL or a login that has been replaced is soon left alone.
    void watch(const Attachment &attachment);

    // Tries one store if that is due. Returns how long the next call can wait.
    Millis run_next();

private:
    struct Probe {
        StoreAddress address;
        char key[max_key_length + 1];
        Uptime until;
    };

    std::array<Probe, 16> probes_;
    size_t count_ = 0;
};

bool has_store_that_is_down(const Attachment &attachment);

// Lets a backend that has got its range probe a store that the prefetch worker should long have
// probed. The probe gets so little time that a distant store stays marked as down until a draw
// needs it.
void probe_overdue_stores(const Attachment &attachment);

} // namespace snowflake
