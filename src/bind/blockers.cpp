#include "bind/blockers.h"

#include "bind/replacements.h"
#include "pg/spi.h"
#include "snowflake/position.h"

namespace snowflake
{
namespace
{

// What key_findings() adds to key_failures(). Each row says whether it is certain, the problem, and
// the remedy.
List *other_findings(Oid relid, const Layout &layout, bool wants_guesses)
{
    if (!can_guess() || (!wants_guesses && !OidIsValid(get_extension_oid("pg_partman", true))))
        return NIL;
    return select_rows(psprintf(R"(
        SELECT found.* FROM snowflake_internal.key_holders('{%u}', '{%lld}') keys, LATERAL (
            SELECT is_certain, problem, remedy FROM snowflake_internal.partman_findings(keys)
            UNION
            SELECT false, problem, remedy FROM snowflake_internal.key_guesses(keys, '{}') WHERE %s
        ) found ORDER BY problem COLLATE "C")",
                                relid, static_cast<long long>(layout.max_id()),
                                wants_guesses ? "true" : "false"));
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

void add_key_blockers(const OpenSequence &sequence, const Layout &layout, Origin origin,
                      Blockers &blockers)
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
    foreach_ptr(NullableDatum, row, other_findings(sequence.relid(), layout, wants_guesses))
        add(DatumGetBool(row[0].value), TextDatumGetCString(row[1].value),
            TextDatumGetCString(row[2].value));
}

} // namespace snowflake
