#include "bind/blockers.h"

#include "bind/replacements.h"
#include "pg/spi.h"
#include "pg/transaction.h"
#include "snowflake/position.h"

namespace snowflake
{
namespace
{

bool checks_keys(Origin origin)
{
    return origin == Origin::request || origin == Origin::force;
}

bool has_other_findings(Origin origin)
{
    return checks_keys(origin) && can_guess() &&
           (origin == Origin::request || OidIsValid(get_extension_oid("pg_partman", true)));
}

// What key_findings() adds to key_failures(). Each row says whether it is certain, the problem, and
// the remedy.
List *other_findings(Oid relid, const Layout &layout, Origin origin)
{
    if (!has_other_findings(origin))
        return NIL;
    return select_rows(psprintf(R"(
        SELECT found.* FROM snowflake_internal.key_holders('{%u}', '{%lld}') keys, LATERAL (
            SELECT is_certain, problem, remedy FROM snowflake_internal.partman_findings(keys)
            UNION
            SELECT false, problem, remedy FROM snowflake_internal.key_guesses(keys, '{}') WHERE %s
        ) found ORDER BY problem COLLATE "C")",
                                relid, static_cast<long long>(layout.max_id()),
                                origin == Origin::request ? "true" : "false"));
}

// A transaction sends its invalidations before it lets its locks go. So this counts the DDL of
// every transaction that this one has waited for.
uint64 invalidations_read()
{
    AcceptInvalidationMessages();
    return SharedInvalidMessageCounter;
}

} // namespace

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
// must not be held during the wait for the sequence. An error may come from a table that is being
// dropped, and otherwise comes again under the locks.
EarlyFindings find_early(Oid sequence, const Layout &layout, Origin origin)
{
    EarlyFindings early{NIL, invalidations_read()};
    if (has_other_findings(origin) &&
        error_of([&] { early.rows = other_findings(sequence, layout, origin); }) != nullptr)
        return {};
    return early;
}

void add_key_blockers(const OpenSequence &sequence, const Layout &layout, Origin origin,
                      const EarlyFindings &early, Blockers &blockers)
{
    if (!checks_keys(origin))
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
    const List *rows = invalidations_read() == early.invalidations
                           ? early.rows
                           : other_findings(sequence.relid(), layout, origin);
    foreach_ptr(NullableDatum, row, rows)
        add(DatumGetBool(row[0].value), TextDatumGetCString(row[1].value),
            TextDatumGetCString(row[2].value));
}

} // namespace snowflake
