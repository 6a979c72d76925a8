// What a sequence must be like to be bound, and keeping one that gives Snowflake IDs sealed.
#pragma once

#include "core/layout.h"
#include "sequence/open_sequence.h"

namespace snowflake
{

class Blockers
{
public:
    // A reason and its remedy, in sentences.
    void add(const char *reason) { certain_ = lappend(certain_, pstrdup(reason)); }

    // The same for one that `force` overrides.
    void add_guess(const char *reason) { guesses_ = lappend(guesses_, pstrdup(reason)); }

    bool has_any() const { return certain_ != NIL || guesses_ != NIL; }
    bool are_all_guesses() const { return certain_ == NIL; }

    // The first reasons, one on each line. Guesses come last.
    const char *text() const;

private:
    List *certain_ = NIL;
    List *guesses_ = NIL;
};

// Adds the properties that would let the sequence give a value twice, whichever generator it is
// bound to.
void add_guarantee_blockers(const OpenSequence &sequence, Blockers &blockers);

// Adds the parts of the sequence's definition that keep it from giving the layout's IDs.
void add_definition_blockers(const OpenSequence &sequence, const Layout &layout,
                             Blockers &blockers);

// The highest number that an ascending sequence has given out when it stands at `value`. With
// INCREMENT n, a client may have taken the n - 1 above the last value for itself.
int64 highest_given(const OpenSequence &sequence, int64 value, bool is_called);

// Does what setval() asks, except that it never moves back: later IDs will be above `value`.
void continue_after(const OpenSequence &sequence, const Layout &layout, int64 value,
                    bool is_called);

// If a command has unsealed the sequence, moves later IDs above the value that the command set, and
// seals the sequence again. Raises an error if the sequence can no longer give the layout's IDs.
// Returns a watch on the page if it was still sealed, and otherwise an empty watch.
PageWatch keep_sealed(const OpenSequence &sequence, const Layout &layout);

// The same before a draw.
inline PageWatch ready_to_draw(const OpenSequence &sequence, const Layout &layout)
{
    return keep_sealed(sequence, layout);
}

} // namespace snowflake
