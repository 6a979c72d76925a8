#include "bind/blockers.h"

#include "bind/replacements.h"
#include "pg/catalog.h"
#include "pg/spi.h"
#include "snowflake/position.h"

namespace snowflake
{
namespace
{

void add_blockers_from(const char *function, const OpenSequence &sequence, int64 id,
                       Blockers &blockers)
{
    foreach_ptr(NullableDatum, row,
                select_rows(psprintf("SELECT snowflake_internal.%s('%u'::regclass, " INT64_FORMAT
                                     "::bigint)",
                                     function, sequence.relid(), id)))
        blockers.add(TextDatumGetCString(row[0].value));
}

// The catalog of release 1.1 lacks the function.
void add_partition_blockers(const OpenSequence &sequence, const Layout &layout, Blockers &blockers)
{
    constexpr const char *function = "bind_partition_blockers";
    const Oid schema = get_namespace_oid(replacement_schema, false);
    if (OidIsValid(find_function(schema, function, {REGCLASSOID, INT8OID})))
        add_blockers_from(function, sequence, highest_possible_id(layout), blockers);
}

// Such a default may count on values that are much shorter than a Snowflake ID.
void warn_of_computed_defaults(Oid relid)
{
    foreach_ptr(
        NullableDatum, row,
        select_rows(psprintf("SELECT snowflake_internal.computed_defaults('%u'::regclass)", relid)))
        ereport(WARNING,
                errmsg("the default of column %s computes something from sequence %s",
                       TextDatumGetCString(row[0].value), shown_name(relid)),
                errhint("Make sure that it neither overflows nor cuts off a Snowflake ID."));
}

} // namespace

void add_key_blockers(const OpenSequence &sequence, const Layout &layout, Origin origin,
                      Blockers &blockers)
{
    add_blockers_from("snowflake_bind_blockers", sequence, layout.max_id(), blockers);
    if (origin != Origin::dump)
        add_partition_blockers(sequence, layout, blockers);
    if (!blockers.has_any())
        warn_of_computed_defaults(sequence.relid());
}

} // namespace snowflake
