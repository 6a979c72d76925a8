// Readying the stores of a sequence that is being attached.
#pragma once

#include "segment/remote/attachment.h"

namespace snowflake
{

// Creates the key's records where they are absent, and lifts them to `floor`. A record fixes its
// store's stripes for good, so none is written until every store has been found fit.
void set_up_stores(Oid relid, const Attachment &attachment, int64 floor);

} // namespace snowflake
