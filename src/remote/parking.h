// The page of a sequence that is attached, or is about to be (see ParkedValue).
#pragma once

#include "segments/open_sequence.h"
#include "server/sequence_page.h"

namespace snowflake
{

// The highest positive value that the page counts as used, or 0.
int64 highest_used(const OpenSequence &sequence, const SequenceState &state);

// The parked increment does not stop nextval() on a page whose value has yet to be given out, nor
// on one below 1. This rewrites such a page, locked for writing, and returns its state.
SequenceState repark(const OpenSequence &sequence, SequencePage &page, const SequenceState &state);

} // namespace snowflake
