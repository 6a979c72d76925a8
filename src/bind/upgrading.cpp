#include "bind/upgrading.h"

#include "pg/clock.h"

namespace snowflake
{

// is_called says whether the sequence has given IDs. Read in the usual way, the position is never
// below the count.
Position position_for_upgrade(const OpenSequence &sequence, const Bookmark &bookmark)
{
    const SequenceRules &rules = sequence.rules;
    if (!bookmark.is_known || bookmark.horizon() >= rules.max)
        return {rules.max, true};
    const bool must_step = bookmark.is_called && !bookmark.has_given_ids();
    return {std::max(bookmark.last_value + (must_step ? rules.increment : 0), rules.min),
            bookmark.has_given_ids()};
}

// pg_upgrade allows no new file, and nobody else is connected.
void restore_in_upgrade(const OpenSequence &sequence, const Layout &layout, Position position)
{
    const SequenceRules &rules = sequence.rules;
    Bookmark bookmark{position.last_value, Bookmark::no_id, position.is_called, true};
    if (position.last_value == rules.max) {
        bookmark = Bookmark::unknown();
    } else if (position.is_called) {
        bookmark.note_id(layout.min_id_at(wall_time()));
    } else if (position.last_value >= __int128{sequence.start} + rules.increment) {
        bookmark.last_value -= rules.increment;
        bookmark.is_called = true;
    }

    SequencePage page(sequence.relation);
    page.lock_to_write();
    page.set_bookmark(bookmark);
    page.write(rules.max);
    page.release();
}

} // namespace snowflake
