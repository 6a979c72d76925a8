#include "bind/unbind.h"

#include "bind/blockers.h"
#include "bind/snowflake_sequence.h"
#include "pg/spi.h"
#include "segment/margin.h"
#include "sequence/old_files.h"
#include "sequence/takeover.h"
#include "snowflake/position.h"

namespace snowflake
{
namespace
{

// Moves the count past the keys that it did not give: explicit ones, or a publisher's. Returns
// whether it is then so far below all IDs that it will never reach one.
bool pass_small_keys(const OpenSequence &sequence, Bookmark &bookmark, Blockers &blockers)
{
    const std::optional<int64> key = highest_stored(sequence, blockers, bookmark.horizon());
    if (key)
        bookmark.pass(*key, sequence.rules.increment);
    return !blockers.has_any() && bookmark.horizon() < bookmark.lowest_id &&
           bookmark.last_value < sequence.rules.max &&
           (!key || highest_stored(sequence, blockers, bookmark.horizon()) == key);
}

// From here on the page has the count, and the bookmark falls behind it.
void resume_count(const OpenSequence &sequence, Bookmark bookmark)
{
    bookmark.count_to(sequence.rules.min, false, 0);
    bookmark.is_known = false;
    rewrite(sequence, bookmark.last_value, bookmark.is_called, bookmark);
}

// Returns the count to go on from, or nothing if the sequence must go on above the IDs up to
// `highest`. That is so if it has given one, and also if its tables hold IDs from elsewhere, as a
// subscriber's do: its count is then not the one that gave their small keys.
std::optional<Bookmark> count_if_unused(const OpenSequence &sequence, Bookmark count, int64 highest)
{
    if (count.has_given_ids())
        return std::nullopt;
    Blockers unreadable;
    const std::optional<int64> key = highest_stored(sequence, unreadable);
    if (unreadable.has_any() || (key && !count.is_count(*key)))
        return std::nullopt;
    if (key)
        count.pass(*key, sequence.rules.increment);

    // A restore or a rollback can lose the note of the first ID. That does no harm as long as the
    // count cannot reach the layout's IDs.
    return count.horizon() < highest ? std::optional{count} : std::nullopt;
}

// The old primary may have given IDs of which no note has arrived.
bool is_older_than_promotion(const SequenceState &state)
{
    return last_takeover().id != 0 && backlog_since(state.lsn).promotions > 0;
}

void unbind_snowflake(const OpenSequence &sequence, const Layout &layout, int64 highest_elsewhere)
{
    const auto [state, found] = read_with_bookmark(sequence.relation);
    Bookmark bookmark = bookmark_of_bound(sequence, state, found);
    const int64 highest =
        std::clamp(std::max({highest_possible_id(layout), highest_elsewhere, bookmark.last_value,
                             is_sealed(sequence, state) ? 0 : state.last_value}),
                   sequence.rules.min, sequence.rules.max);

    const std::optional<Bookmark> count = count_if_unused(sequence, bookmark, highest);
    if (count && !is_older_than_promotion(state)) {
        resume_count(sequence, *count);
    } else {
        if (count)
            ereport(
                NOTICE,
                errmsg("sequence %s goes on above its Snowflake IDs", shown_name(sequence.relid())),
                errdetail("It may have given some on the old primary."),
                errhint("To go on from where it was bound, repeat the call with back => true."));
        bookmark.note_id(highest);
        rewrite(sequence, highest, true, bookmark);
    }
    note_unsealing(sequence.relid(), layout, [](const Layout &left, int64 value) {
        if (is_within_reach(left, value))
            move_ids_above(left, value);
    });
}

[[noreturn]] void report_no_way_back(Oid relid, const char *detail, const char *hint)
{
    ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
            errmsg("sequence %s cannot go back to where it was bound", shown_name(relid)),
            errdetail("%s", detail), errhint("%s", hint));
}

} // namespace

void unbind(const OpenSequence &sequence, const Binding &old, int64 highest_elsewhere)
{
    unbinding_transaction = local_transaction_id();
    if (old.kind == Binding::snowflake) {
        unbind_snowflake(sequence, old.layout, highest_elsewhere);
    } else if (sequence.is_parked()) {
        ereport(
            NOTICE,
            errmsg("sequence %s is still attached to remote stores", shown_name(sequence.relid())),
            errdetail("Plain nextval() fails on it."),
            errhint("Use segment_nextval(), or call segment_detach() to make the sequence local."));
    } else {
        skip_before_leaving(sequence);
        if (const SequenceState state = read_sequence(sequence.relation); state.is_called)
            rewrite(sequence, state.last_value, true, std::nullopt);
    }
}

void go_back(Oid relid)
{
    const OpenSequence sequence = OpenSequence::open_to_alter(relid);
    const auto [state, found] = read_with_bookmark(sequence.relation);

    // A dump or pg_upgrade carries no bookmark for a sequence that is unbound.
    const bool has_lost_bookmark = !found && sequence.start < Bookmark::longest_count &&
                                   state.last_value > Bookmark::longest_count;
    if (!(has_lost_bookmark || stands_among_ids(state, found)) || sequence.rules.increment < 0 ||
        sequence.is_parked() || binding_of(relid).kind != Binding::none) {
        sequence.close();
        return;
    }

    Bookmark count = found.value_or(Bookmark::unknown());
    Blockers blockers;
    constexpr const char *do_without = "Call snowflake_unbind() without \"back\".";
    if (!pass_small_keys(sequence, count, blockers))
        report_no_way_back(relid,
                           blockers.has_any() ? blockers.text()
                                              : "From there it could count up to IDs that it has "
                                                "given, or to keys that are stored.",
                           do_without);
    if (!count.is_known)
        report_no_way_back(
            relid,
            "That place is not known: the sequence was restored, set to an ID from elsewhere, or "
            "bound by release 1.1.",
            psprintf("%s Then, to go on above the highest small key, run SELECT setval(%s, %lld). "
                     "Use a higher value if it gave keys that are gone, or they will come again.",
                     do_without, quote_literal_cstr(shown_name(relid)),
                     static_cast<long long>(std::max(count.last_value, sequence.rules.min))));

    unbinding_transaction = local_transaction_id();
    count.came_back_from = highest_given(sequence, state.last_value, state.is_called);
    resume_count(sequence, count);
    sequence.close();
}

} // namespace snowflake
