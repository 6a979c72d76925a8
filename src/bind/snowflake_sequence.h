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

// The highest key, up to `at_most`, in the columns that the sequence feeds. They are read with the
// rights of its owner. If those do not suffice, this adds a blocker. With a `next_step` it also
// warns of other roles' tables, as highest_key() does.
std::optional<int64> highest_stored(const OpenSequence &sequence, Blockers &blockers,
                                    int64 at_most = INT64_MAX, const char *next_step = nullptr);

// What a sequence shows, or what setval() asks for.
struct Position {
    int64 last_value;
    bool is_called;
};

// The bookmark of a sequence that is bound to give Snowflake IDs, given what its page holds.
Bookmark bookmark_of_bound(const OpenSequence &sequence, const SequenceState &state,
                           const std::optional<Bookmark> &found);

// Whether a sequence that is no longer bound goes on from its IDs, and not from its own count.
inline bool stands_among_ids(const SequenceState &state, const std::optional<Bookmark> &found)
{
    return found && found->has_given_ids() && state.last_value >= found->lowest_id;
}

// Gives the sequence a new file with these contents. Without a bookmark, the old one stays. The new
// file lets a rollback undo the change, and voids the values that native nextval() has cached in
// other connections.
void rewrite(const OpenSequence &sequence, int64 last_value, bool is_called,
             const std::optional<Bookmark> &bookmark);

// Makes later IDs greater than what a sequence at `value` has given, or raises an error.
void continue_after(const OpenSequence &sequence, const Layout &layout, int64 value,
                    bool is_called);

// Seals the sequence, and notes in its bookmark that it was set to `position`.
void seal_at(const OpenSequence &sequence, Position position, bool is_restore = false);

// Seals the sequence, and notes in its bookmark that it may have given IDs from `id` on.
void note_first_id(const OpenSequence &sequence, int64 id);

// What setval() does to a Snowflake sequence, which stays sealed. In a restore, a position that is
// too far ahead gives a warning and no error.
void move_snowflake(const OpenSequence &sequence, const Layout &layout, Position position,
                    bool is_restore);

// If a command has unsealed the sequence, follows the value that the command set, and seals the
// sequence again. Raises an error if the sequence can no longer give the layout's IDs.
void keep_sealed(const OpenSequence &sequence, const Layout &layout);

// The same before a draw. It also notes, durably, that the sequence has given an ID. Returns a
// watch on the page, which is empty if the page had to be changed.
PageWatch ready_to_draw(const OpenSequence &sequence, const Layout &layout);

} // namespace snowflake
