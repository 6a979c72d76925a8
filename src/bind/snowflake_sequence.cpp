#include "bind/snowflake_sequence.h"

#include "pg/spi.h"
#include "sequence/key_columns.h"
#include "snowflake/generator.h"
#include "snowflake/position.h"

namespace snowflake
{

const char *Blockers::text() const
{
    constexpr int most_shown = 20;
    List *reasons = list_concat_copy(certain_, guesses_);
    if (const int others = list_length(reasons) - most_shown; others > 1)
        reasons = lappend(list_truncate(reasons, most_shown),
                          psprintf("There are %d more, which snowflake_check() lists.", others));

    const char *lines = nullptr;
    foreach_ptr(const char, reason, reasons)
        lines = lines != nullptr ? psprintf("%s\n%s", lines, reason) : reason;
    return lines;
}

// Binding makes such a sequence logged, and follow_alter() keeps it so.
static bool has_unlogged_table(const OpenSequence &sequence)
{
    const Oid table = owning_column(sequence.relid()).objectId;
    return OidIsValid(table) && get_rel_persistence(table) == RELPERSISTENCE_UNLOGGED;
}

void add_guarantee_blockers(const OpenSequence &sequence, Blockers &blockers)
{
    if (sequence.relation->rd_rel->relpersistence == RELPERSISTENCE_TEMP)
        blockers.add("It is temporary. Use a permanent sequence.");
    else if (!sequence.is_logged() && !has_unlogged_table(sequence))
        blockers.add("It is unlogged, so a crash restarts it. Alter it to SET LOGGED.");
    if (sequence.cycles)
        blockers.add("It has CYCLE, so its values come again. Give it NO CYCLE.");
}

void add_definition_blockers(const OpenSequence &sequence, const Layout &layout, Blockers &blockers)
{
    add_guarantee_blockers(sequence, blockers);

    const int64 increment = sequence.rules.increment;
    if (sequence.is_parked())
        blockers.add("It is attached to remote stores. Call segment_detach().");
    else if (increment < 0)
        blockers.add("It counts down, and Snowflake IDs rise. Give it a positive INCREMENT.");
    else if (!allows_increment(layout, increment))
        blockers.add(
            psprintf("Layout \"%s\" cannot keep the numbers around each ID free, as INCREMENT "
                     "%lld needs. Lower that, or use a layout that ends in more sequence bits.",
                     layout_name(layout).data(), static_cast<long long>(increment)));

    if (sequence.rules.max < layout.max_id())
        blockers.add(
            psprintf("The sequence ends at %lld, but IDs of layout \"%s\" go up to %lld. Alter it "
                     "to AS bigint NO MAXVALUE.",
                     static_cast<long long>(sequence.rules.max), layout_name(layout).data(),
                     static_cast<long long>(layout.max_id())));
}

int64 highest_given(const OpenSequence &sequence, int64 value, bool is_called)
{
    Assert(sequence.rules.increment > 0);
    if (!is_called)
        return std::max<int64>(value, 0) - 1;
    const int64 margin = sequence.rules.increment - 1;
    return std::min(value, INT64_MAX - margin) + margin;
}

void continue_after(const OpenSequence &sequence, const Layout &layout, int64 value, bool is_called)
{
    // A dump finds the sequence sealed, and so restores it with a setval() to MAXVALUE. That value
    // is not an ID.
    if (value == sequence.rules.max)
        return;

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

PageWatch keep_sealed(const OpenSequence &sequence, const Layout &layout)
{
    Blockers blockers;
    add_definition_blockers(sequence, layout, blockers);
    if (blockers.has_any())
        ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
                errmsg("sequence %s is bound to give Snowflake IDs", shown_name(sequence.relid())),
                errdetail("%s", blockers.text()),
                errhint("To change it in this way, call snowflake_unbind() first."));

    SequencePage page(sequence.relation);
    const SequenceState state = page.lock_to_read();
    const PageWatch watch = page.watch();
    page.release();
    if (likely(is_sealed(sequence, state)))
        return watch;

    // No ID reaches the layout's end. So a value at or above the end is an earlier MAXVALUE, at
    // which the sequence was sealed, and IDs need not move above it.
    if (!state.is_called || state.last_value < layout.max_id())
        continue_after(sequence, layout, state.last_value, state.is_called);
    seal(sequence);
    return {};
}

} // namespace snowflake
