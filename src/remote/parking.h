// Parking a sequence, so that native nextval() fails on it (see parked_increment and ParkedValue).
#pragma once

#include "segments/remote_ranges.h"
#include "server/sequence_page.h"

namespace snowflake
{

// Both run ALTER SEQUENCE with the caller's rights. That gives the sequence a new file even if it
// is parked already, so a rollback also drops the ranges that were cached since.
void park(Oid relid);
void unpark(Oid relid);

// The parked increment does not stop nextval() on a page whose value has yet to be given out, nor
// on one below 1. This rewrites such a page, locked for writing, and returns its state.
SequenceState repark(const OpenSequence &sequence, SequencePage &page, const SequenceState &state);

} // namespace snowflake
