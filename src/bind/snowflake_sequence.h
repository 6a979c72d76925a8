// A sequence that gives Snowflake IDs.
//
// Its page holds no state. It is "sealed", which means set to its MAXVALUE, so that a nextval()
// which is not served fails instead of giving a native value.
#pragma once

#include "bind/blockers.h"
#include "core/layout.h"
#include "segment/open_sequence.h"
#include "sequence/sequence_page.h"

namespace snowflake
{

// Adds the parts of the sequence's definition that keep it from giving the layout's IDs.
void add_definition_blockers(const OpenSequence &sequence, const Layout &layout,
                             Blockers &blockers);

// The highest number that an ascending sequence has given out when it stands at `value`. With
// INCREMENT n, a client may have taken the n - 1 above the last value for itself.
int64 highest_given(const OpenSequence &sequence, int64 value, bool is_called);

// Does what setval() asks, except that it never moves back: later IDs will be above `value`.
void continue_after(const OpenSequence &sequence, const Layout &layout, int64 value,
                    bool is_called);

void seal(const OpenSequence &sequence);

// If a command has unsealed the sequence, moves later IDs above the value that the command set, and
// seals the sequence again. Raises an error if the sequence can no longer give the layout's IDs.
// Returns a watch on the page if it was still sealed, and otherwise an empty watch.
PageWatch keep_sealed(const OpenSequence &sequence, const Layout &layout);

} // namespace snowflake
