// How long stores are waited for, for leases and for ranges alike.
#pragma once

#include "core/clock.h"

namespace snowflake
{

struct StoreSettings {
    int store_timeout_ms = 1500;
    int draw_timeout_ms = 5000;

    Millis store_timeout() const { return Millis{store_timeout_ms}; }
    Millis draw_timeout() const { return Millis{draw_timeout_ms}; }

    // The limit for a whole task, such as a prefetch or a renewal. store_timeout would never end a
    // task whose store keeps answering.
    Millis background_timeout() const { return 20 * store_timeout() + draw_timeout(); }
};

extern StoreSettings store_settings;

void define_store_settings();

} // namespace snowflake
