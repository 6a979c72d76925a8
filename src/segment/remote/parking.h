// Parking a sequence, so that native nextval() fails on it (see parked_increment and ParkedValue).
#pragma once

#include "segment/remote_ranges.h"
#include "sequence/sequence_page.h"

namespace snowflake
{

// Both run ALTER SEQUENCE with the caller's rights. That gives the sequence a new file even if it
// is parked already, so a rollback also drops the ranges that were cached since.
void park(Oid relid);
void unpark(Oid relid);

// The parked increment does not stop nextval() if the page's value has yet to be given out, or is
// below 1. repark() rewrites such a page, and returns the page's state. The caller has locked the
// page for writing.
SequenceState repark(const OpenSequence &sequence, SequencePage &page, const SequenceState &state);

} // namespace snowflake
