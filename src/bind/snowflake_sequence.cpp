#include "bind/snowflake_sequence.h"

#include "bind/blockers.h"
#include "pg/spi.h"
#include "sequence/durability.h"
#include "sequence/old_files.h"
#include "snowflake/generator.h"
#include "snowflake/position.h"

namespace snowflake
{

int64 highest_given(const OpenSequence &sequence, int64 value, bool is_called)
{
    Assert(sequence.rules.increment > 0);
    if (!is_called)
        return std::max<int64>(value, 0) - 1;
    const int64 margin = sequence.rules.increment - 1;
    return std::min(value, INT64_MAX - margin) + margin;
}

// A sequence that has given no ID is set to one in a restore or a cut-over. It then stands for a
// sequence elsewhere, whose count did not come along.
static void follow(Bookmark &bookmark, Position position, int64 increment, bool is_restore)
{
    if (bookmark.is_count(position.last_value)) {
        bookmark.count_to(position.last_value, position.is_called, increment);
        bookmark.is_known |= !bookmark.has_given_ids();
    } else {
        bookmark.is_known &= bookmark.has_given_ids() && !is_restore;
        bookmark.note_id(position.last_value);
    }
}

// Release 1.1 left no bookmark.
Bookmark bookmark_of_bound(const OpenSequence &sequence, const SequenceState &state,
                           const std::optional<Bookmark> &found)
{
    Bookmark bookmark = found.value_or(Bookmark::unknown());
    if (!is_sealed(sequence, state))
        follow(bookmark, {state.last_value, state.is_called}, sequence.rules.increment, false);
    return bookmark;
}

void rewrite(const OpenSequence &sequence, int64 last_value, bool is_called,
             const std::optional<Bookmark> &bookmark)
{
    ResetSequence(sequence.relid());
    CommandCounterIncrement();
    note_rewrite(sequence.relid());

    SequencePage page(sequence.relation);
    page.lock_to_write();
    if (bookmark)
        page.set_bookmark(*bookmark);
    page.write(last_value, 0, is_called);
    page.release();
}

void continue_after(const OpenSequence &sequence, const Layout &layout, int64 value, bool is_called)
{
    const int64 highest = highest_given(sequence, value, is_called);
    if (!is_within_reach(layout, highest))
        ereport(ERROR, errcode(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE),
                errmsg("value %lld is too far above the next ID of sequence %s",
                       static_cast<long long>(value), shown_name(sequence.relid())),
                errdetail("The sequence gives IDs of layout \"%s\", which can run ahead of the "
                          "clock only by pg_snowflake.max_drift.",
                          layout_name(layout).data()),
                errhint("Set the sequence to a lower value, or have a superuser call "
                        "snowflake_advance()."));
    move_ids_above(layout, highest);
}

// Calls change(bookmark) if there is one.
template <typename Change>
static void seal(const OpenSequence &sequence, Change change)
{
    SequencePage page(sequence.relation);
    SequenceState state = page.lock_to_write();
    bool must_write = !is_sealed(sequence, state);
    if (const std::optional<Bookmark> found = page.bookmark()) {
        Bookmark bookmark = *found;
        if (must_write && bookmark.is_count(state.last_value))
            bookmark.count_to(state.last_value, state.is_called, sequence.rules.increment);
        change(bookmark);
        page.set_bookmark(bookmark);
        must_write |= !(bookmark == *found);
    }
    if (must_write)
        state = page.write(sequence.rules.max);
    page.release();

    // A new file is made durable by its commit.
    if (!sequence.has_new_file())
        await_durable(state.lsn);
}

void seal_at(const OpenSequence &sequence, Position position, bool is_restore)
{
    seal(sequence, [&](Bookmark &bookmark) {
        follow(bookmark, position, sequence.rules.increment, is_restore);
    });
}

void note_first_id(const OpenSequence &sequence, int64 id)
{
    seal(sequence, [id](Bookmark &bookmark) { bookmark.note_id(id); });
}

// A dump sets the key before the ceiling that covers it, and must restore whatever it holds.
static void restore_position(const OpenSequence &sequence, const Layout &layout, Position position)
{
    const int64 highest = highest_given(sequence, position.last_value, position.is_called);
    if (is_within_reach(layout, highest) || (superuser() && is_within_takeover(layout, highest)))
        move_ids_above(layout, highest);
    else
        ereport(WARNING,
                errmsg("restored sequence %s stood at %lld, which is too far above its next ID",
                       shown_name(sequence.relid()), static_cast<long long>(position.last_value)),
                errdetail("Unless the dump restores snowflake_ceiling too, later IDs are lower."),
                errhint("If this server's clock is right, have a superuser run: SELECT "
                        "snowflake_advance(%lld, '%s');",
                        static_cast<long long>(highest), layout_name(layout).data()));
}

// A sequence that has given no ID does not show the ceiling. An ID that it is set to comes from
// elsewhere, and may lie between its layout's counter and a ceiling that another layout has raised.
static bool is_shown(const OpenSequence &sequence, const Layout &layout, Position position)
{
    const auto [state, found] = read_with_bookmark(sequence.relation);
    return bookmark_of_bound(sequence, state, found).has_given_ids() &&
           is_passed(layout, position.last_value);
}

// PostgreSQL's setval() would unseal the sequence, if only for a moment.
void move_snowflake(const OpenSequence &sequence, const Layout &layout, Position position,
                    bool is_restore)
{
    // Release 1.1 showed the sealed page, so its dumps set MAXVALUE. That is not an ID.
    if (position.last_value != sequence.rules.max && !is_shown(sequence, layout, position)) {
        if (is_restore)
            restore_position(sequence, layout, position);
        else
            continue_after(sequence, layout, position.last_value, position.is_called);
    }
    seal_at(sequence, position, is_restore);
}

void keep_sealed(const OpenSequence &sequence, const Layout &layout)
{
    Blockers blockers;
    add_definition_blockers(sequence, layout, blockers);
    if (blockers.has_any())
        ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
                errmsg("sequence %s is bound to give Snowflake IDs", shown_name(sequence.relid())),
                errdetail("%s", blockers.text()),
                errhint("To change it in this way, call snowflake_unbind() first."));

    const SequenceState state = read_sequence(sequence.relation);
    if (likely(is_sealed(sequence, state)))
        return;

    // No ID reaches the layout's end. So a value at or above the end is an earlier MAXVALUE, at
    // which the sequence was sealed, and IDs need not move above it.
    if (state.last_value == sequence.rules.max ||
        (state.is_called && state.last_value >= layout.max_id())) {
        seal(sequence, [](Bookmark &) {});
        return;
    }

    // Unless the page is as a restart has left it, native nextval() may have given values from it.
    if (state.is_called || !is_passed(layout, state.last_value))
        continue_after(sequence, layout, state.last_value, state.is_called);
    seal_at(sequence, {state.last_value, state.is_called});
}

PageWatch ready_to_draw(const OpenSequence &sequence, const Layout &layout)
{
    keep_sealed(sequence, layout);
    SequencePage page(sequence.relation);
    const SequenceState state = page.lock_to_read();
    const std::optional<Bookmark> bookmark = page.bookmark();
    const PageWatch watch = page.watch();
    page.release();

    if (bookmark && !bookmark->has_given_ids()) {
        require_usable_layout(layout); // a draw that is sure to fail gives nothing
        note_first_id(sequence, layout.min_id_at(wall_time()));
        return {};
    }

    // Another backend may have made the note, and not have flushed it yet.
    if (!sequence.has_new_file())
        await_durable(state.lsn);
    return is_sealed(sequence, state) ? watch : PageWatch{};
}

} // namespace snowflake
