// When a reservation may be used: once its WAL record is flushed here and, if the caller's
// synchronous_commit asks for it, acknowledged by the synchronous standbys.
//
// Each caller decides that for itself from the record's LSN. So a caller with a weak setting
// publishes nothing for the others, and nobody waits for another backend.
#pragma once

#include "server/compat.h"

namespace snowflake
{

// Judges by what this backend has already seen, and so may say no to a durable record.
bool known_durable(XLogRecPtr lsn);

// The caller must hold no lightweight lock.
void await_durable(XLogRecPtr lsn);

// Makes the commit wait for the record, as it does for one of nextval(). The record is the last
// that this backend has written, or the LSN is invalid.
void await_durable_at_commit(XLogRecPtr lsn);

} // namespace snowflake
