// A sequence that gives Snowflake IDs.
//
// Its page holds no state. It is "sealed", which means set to its MAXVALUE, so that a nextval()
// which is not served fails instead of giving a native value.
#pragma once

#include "bindings/blockers.h"
#include "core/layout.h"
#include "segments/open_sequence.h"
#include "server/sequence_page.h"

namespace snowflake
{

// What the sequence's definition has that rules the layout out.
void add_definition_blockers(const OpenSequence &sequence, const Layout &layout,
                             Blockers &blockers);

// The highest number that an ascending sequence has given out when it stands at `value`. With
// INCREMENT n, a client may have taken the n - 1 above the last value for itself.
int64 highest_given(const OpenSequence &sequence, int64 value, bool is_called);

// Does what setval() asks, except that it never moves back: later IDs will be above `value`.
void continue_after(const OpenSequence &sequence, const Layout &layout, int64 value,
                    bool is_called);

void seal(const OpenSequence &sequence);

// Takes in whatever a command has done to the sequence, and seals it again. Raises an error if it
// can no longer give the layout's IDs.
// The result watches a page that was found sealed.
PageWatch keep_sealed(const OpenSequence &sequence, const Layout &layout);

} // namespace snowflake
