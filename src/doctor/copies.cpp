// What the doctor must know of this server's standbys and sources.

#include "doctor/privilege.h"
#include "sequence/standbys.h"
#include "snowflake/layout_type.h"
#include "snowflake/source.h"

using namespace snowflake;

namespace
{

// Less than a first draw has, because a silent source costs every call of the doctor this much.
constexpr Millis patience{500};

// The server of primary_conninfo, and the publishers of those subscriptions that are enabled here.
List *sources_of(ArrayType *subscriptions)
{
    List *sources = NIL;
    if (Source *source = physical_source())
        sources = lappend(sources, source);
    Datum element = 0;
    bool is_null = false;
    for (ArrayIterator ids = array_create_iterator(subscriptions, 0, nullptr);
         array_iterate(ids, &element, &is_null);) {
        Subscription *found = GetSubscription(DatumGetObjectId(element), true);
        if (found == nullptr || found->dbid != MyDatabaseId || !found->enabled)
            continue;
        if (Source *publisher = publisher_of(*found))
            sources = lappend(sources, publisher);
    }
    return sources;
}

// Adds a row for each layout, which says whether the source would give this server's IDs.
void add_answer(FunctionCallInfo fcinfo, const SourceAnswer &answer, ArrayType *layouts)
{
    Datum element = 0;
    bool is_null = false;
    for (ArrayIterator names = array_create_iterator(layouts, 0, nullptr);
         array_iterate(names, &element, &is_null) && !is_null;) {
        const char *name = TextDatumGetCString(element);
        const Layout layout = layout_from_text(name);
        const std::optional<int64> worker = current_worker(layout);
        const bool is_twin = layout.worker_bits == 0
                                 ? !OidIsValid(answer.source->subscription)
                                 : worker && worker == static_worker(answer.ids, layout);
        Row{}
            .add(ObjectIdGetDatum(answer.source->subscription))
            .add_text(answer.address)
            .add_text(name)
            .add(BoolGetDatum(answer.is_other_primary && is_twin))
            .append_to_table(fcinfo);
    }
}

} // namespace

SQL_FUNCTION(has_given_up)
{
    require_status_privilege();
    standbys->poll();
    PG_RETURN_BOOL(standbys->has_given_up(PG_GETARG_INT32(0)));
}

// Unlike check_sources(), this asks a source that has passed, and notes nothing.
SQL_FUNCTION(ask_sources)
{
    require_status_privilege();
    begin_table(fcinfo);
    ArrayType *layouts = PG_GETARG_ARRAYTYPE_P(1);
    if (RecoveryInProgress() || ARR_NDIM(layouts) == 0)
        return 0;

    if (List *sources = sources_of(PG_GETARG_ARRAYTYPE_P(0)); sources != NIL) {
        foreach_ptr(const SourceAnswer, answer, ask_sources_hook(sources, patience))
            add_answer(fcinfo, *answer, layouts);
    }
    return 0;
}
