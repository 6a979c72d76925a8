#include "bind/blockers.h"

#include "bind/replacements.h"
#include "pg/catalog.h"
#include "pg/spi.h"
#include "pg/transaction.h"
#include "sequence/keys/columns.h"
#include "snowflake/generator.h"
#include "snowflake/position.h"

namespace snowflake
{
namespace
{

// Binding makes such a sequence logged, and follow_alter() keeps it so.
bool has_unlogged_table(const OpenSequence &sequence)
{
    const Oid table = owning_column(sequence.relid()).objectId;
    return OidIsValid(table) && get_rel_persistence(table) == RELPERSISTENCE_UNLOGGED;
}

// Runs a part of the SQL function key_findings() for one sequence, whose columns `query` gets as
// `keys`. Each row has whether the finding is certain, the problem, and the remedy.
List *findings_in(const char *query, Oid relid, const Layout &layout)
{
    if (!can_guess())
        return NIL;
    return select_rows(psprintf(R"(
        SELECT * FROM (
            SELECT DISTINCT found.*
            FROM snowflake_internal.key_holders('{%u}', '{%lld}') keys, LATERAL (%s) found
        ) findings ORDER BY problem COLLATE "C")",
                                relid, static_cast<long long>(layout.max_id()), query));
}

List *guesses(Oid relid, const Layout &layout)
{
    return findings_in(
        "SELECT false, problem, remedy FROM snowflake_internal.key_guesses(keys, '{}')", relid,
        layout);
}

// These come from a table of pg_partman's, and no invalidation tells of a change in that.
List *partman_findings(Oid relid, const Layout &layout)
{
    if (!OidIsValid(get_extension_oid("pg_partman", true)))
        return NIL;
    return findings_in(
        "SELECT is_certain, problem, remedy FROM snowflake_internal.partman_findings(keys)", relid,
        layout);
}

// A transaction sends its invalidations before it lets its locks go. So this counts the DDL of
// every transaction that this one has waited for.
uint64 invalidations_read()
{
    AcceptInvalidationMessages();
    return SharedInvalidMessageCounter;
}

} // namespace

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

std::optional<int64> highest_stored(const OpenSequence &sequence, Blockers &blockers, int64 at_most,
                                    const char *next_step)
{
    const Oid owner = sequence.relation->rd_rel->relowner;
    foreach_oid(table, key_tables(sequence.relid())) {
        if (pg_class_aclcheck(table, owner, ACL_SELECT) != ACLCHECK_OK ||
            !may_use_schema(get_rel_namespace(table), owner)) {
            blockers.add(psprintf("Its owner may not read the keys of table %s. Grant SELECT on "
                                  "that, and USAGE on its schema.",
                                  shown_name(table)));
            return std::nullopt;
        }
    }
    return as_role(owner, [&] { return highest_key(sequence.relid(), next_step, at_most); });
}

bool can_guess()
{
    return SearchSysCacheExists2(TYPENAMENSP, CStringGetDatum("key_holder"),
                                 ObjectIdGetDatum(get_namespace_oid(replacement_schema, true)));
}

IdRange coming_ids(const Layout &layout)
{
    return {highest_possible_id(layout), layout.max_id()};
}

void warn_of_misfit(Oid sequence, const char *detail)
{
    ereport(WARNING, errmsg("Snowflake IDs of sequence %s may not fit", shown_name(sequence)),
            errdetail("%s", detail));
}

// Reading a function's body can lock tables. Rolling the subtransaction back releases those, which
// must not be held during the wait for the sequence. To wait for one with another held could be a
// deadlock, so this gives up long before anyone looks for one. Any other error may come from a
// table that is being dropped, and otherwise comes again under the locks.
EarlyFindings find_early(Oid sequence, const Layout &layout, Origin origin)
{
    EarlyFindings early{NIL, invalidations_read()};
    const auto guess = [&] {
        const int wait_ms =
            std::clamp(DeadlockTimeout / 1000, 1, LockTimeout > 0 ? LockTimeout : INT_MAX);
        set_config_option("lock_timeout", psprintf("%d", wait_ms), PGC_USERSET, PGC_S_SESSION,
                          GUC_ACTION_LOCAL, true, 0, false);
        early.rows = guesses(sequence, layout);
    };
    const auto is_expected = [](const ErrorData *error) {
        return error->sqlerrcode == ERRCODE_LOCK_NOT_AVAILABLE || is_about_sql(error);
    };
    if (origin == Origin::request && can_guess() && error_of(guess, is_expected) != nullptr)
        return {};
    return early;
}

void add_key_blockers(const OpenSequence &sequence, const Layout &layout, Origin origin,
                      const EarlyFindings &early, Blockers &blockers)
{
    if (origin == Origin::dump || origin == Origin::coordinator)
        return;
    const bool wants_guesses = origin != Origin::force;
    const auto add = [&](bool is_certain, const char *problem, const char *remedy) {
        if (is_certain)
            blockers.add(psprintf("%s %s", problem, remedy));
        else if (wants_guesses && !can_guess())
            warn_of_misfit(sequence.relid(), psprintf("%s %s", problem, remedy));
        else if (wants_guesses)
            blockers.add_guess(psprintf("%s %s", problem, remedy));
    };

    foreach_ptr(const KeyFailure, failure, key_failures(sequence.relid(), coming_ids(layout)))
        add(failure->is_certain, failure->problem, failure->remedy);
    List *rows = early.rows;
    if (wants_guesses && invalidations_read() != early.invalidations)
        rows = guesses(sequence.relid(), layout);
    rows = list_concat_copy(rows, partman_findings(sequence.relid(), layout));
    foreach_ptr(NullableDatum, row, rows)
        add(DatumGetBool(row[0].value), TextDatumGetCString(row[1].value),
            TextDatumGetCString(row[2].value));
}

} // namespace snowflake
