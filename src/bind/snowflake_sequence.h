// The page of a sequence that gives Snowflake IDs: keeping it sealed, and keeping its bookmark.
#pragma once

#include "core/layout.h"
#include "sequence/open_sequence.h"

namespace snowflake
{

// The highest number that an ascending sequence has given out when it stands at `value`. With
// INCREMENT n, a client may have taken the n - 1 above the last value for itself.
int64 highest_given(const OpenSequence &sequence, int64 value, bool is_called);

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
