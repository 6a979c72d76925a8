// The SQL functions that served calls are redirected to.

#include "bind/session_sequence.h"
#include "bind/stand_ins.h"
#include "pg/internal_call.h"

extern "C" {
#include "utils/fmgroids.h"
}

using namespace snowflake;

namespace
{

// One place where nextval() is called or an identity is filled.
struct DrawSite {
    CallSite call;
    Oid relid;
    uint32 generation; // in which `sequence` was found
    SessionSequence *sequence;
};

// A stand-in needs a preloaded library, because no other hears of a changed binding. The caller
// also needs EXECUTE on PostgreSQL's function, which is the one that the user wrote.
void require_served(Oid native_function)
{
    if (!is_preloaded())
        ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
                errmsg("this function is internal to pg_snowflake"),
                errhint("Call the function of the same name in schema pg_catalog."));
    if (OidIsValid(native_function))
        require_function_execute(native_function);
}

DrawSite *new_draw_site(const FmgrInfo &function, Via via)
{
    require_served(via == Via::identity ? InvalidOid : F_NEXTVAL);
    return new (MemoryContextAlloc(function.fn_mcxt, sizeof(DrawSite)))
        DrawSite{{function.fn_oid, via}, InvalidOid, 0, nullptr};
}

pg_noinline Datum draw_with_checks(FunctionCallInfo fcinfo, Via via)
{
    FmgrInfo &function = *fcinfo->flinfo;
    if (unlikely(function.fn_extra == nullptr))
        function.fn_extra = new_draw_site(function, via);

    auto &site = *static_cast<DrawSite *>(function.fn_extra);
    const Oid relid = PG_GETARG_OID(0);
    if (unlikely(site.sequence == nullptr || site.relid != relid ||
                 site.generation != SessionSequence::generation())) {
        site.sequence = &SessionSequence::of(relid);
        site.relid = relid;
        site.generation = SessionSequence::generation();
    }
    PG_RETURN_INT64(site.sequence->next_with_checks(site.call));
}

pg_noinline Datum draw_snowflake(FunctionCallInfo fcinfo, DrawSite &site)
{
    if (likely(site.sequence->take_ready_id(site.call)))
        PG_RETURN_INT64(site.sequence->value());
    return draw_with_checks(fcinfo, site.call.via);
}

// draw_with_checks() and draw_snowflake() are not inlined, so that a warm call on a segment
// sequence needs no stack frame.
inline Datum draw(FunctionCallInfo fcinfo, Via via)
{
    auto *site = static_cast<DrawSite *>(fcinfo->flinfo->fn_extra);
    if (likely(site != nullptr) && site->call.is_warm() &&
        likely(site->relid == PG_GETARG_OID(0))) {
        SessionSequence &sequence = *site->sequence;
        if (!sequence.is_segment())
            return draw_snowflake(fcinfo, *site);
        if (sequence.take_ready_value())
            PG_RETURN_INT64(sequence.value());
    }
    return draw_with_checks(fcinfo, via);
}

} // namespace

SQL_FUNCTION(served_nextval)
{
    return draw(fcinfo, Via::nextval);
}

SQL_FUNCTION(identity_nextval)
{
    return draw(fcinfo, Via::identity);
}

// This function's last argument is always null, so it cannot be declared STRICT as nextval() is.
SQL_FUNCTION(copy_nextval)
{
    if (unlikely(PG_ARGISNULL(0)))
        PG_RETURN_NULL();
    return draw(fcinfo, PG_GETARG_BOOL(1) ? Via::identity : Via::nextval);
}

SQL_FUNCTION(served_currval)
{
    require_served(F_CURRVAL);
    return SessionSequence::currval(fcinfo);
}

SQL_FUNCTION(served_lastval)
{
    require_served(F_LASTVAL);
    return SessionSequence::lastval(fcinfo);
}

SQL_FUNCTION(served_setval)
{
    require_served(PG_NARGS() < 3 ? F_SETVAL_REGCLASS_INT8 : F_SETVAL_REGCLASS_INT8_BOOL);
    return SessionSequence::setval(fcinfo);
}
