// When a reservation may be used: once its WAL record is flushed here and, if the caller's
// synchronous_commit asks for it, acknowledged by the synchronous standbys.
//
// Each caller decides that for itself from the record's LSN. So a caller with a weak
// synchronous_commit cannot make a reservation look durable to others, and nobody waits for another
// backend.
#pragma once

#include "pg/compat.h"

namespace snowflake
{

// Uses only what this backend has already seen, and so may return false for a durable record.
bool known_durable(XLogRecPtr lsn);

// Waits until the record is durable. The caller must hold no lightweight lock.
void await_durable(XLogRecPtr lsn);

// Makes the commit wait for the record, as it waits for the record of a native nextval(). The
// record must be the last that this backend has written.
void await_durable_at_commit(XLogRecPtr lsn);

} // namespace snowflake
