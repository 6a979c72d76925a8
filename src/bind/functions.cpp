// The SQL functions that bind and unbind a sequence, and those behind snowflake_keys().

#include "bind/bind.h"
#include "bind/stand_ins.h"
#include "core/layout_text.h"
#include "pg/row.h"
#include "sequence/sequence_page.h"
#include "snowflake/checks.h"
#include "snowflake/generator.h"

extern "C" {
#include "access/relation.h"
#include "access/xlog.h"
#include "catalog/pg_authid.h"
}

using namespace snowflake;

namespace
{

bool may_see_position(Oid relid)
{
    return pg_class_aclcheck(relid, GetUserId(), ACL_SELECT | ACL_USAGE) == ACLCHECK_OK ||
           has_privs_of_role(GetUserId(), ROLE_PG_MONITOR);
}

} // namespace

SQL_FUNCTION(bind)
{
    const Oid relid = sequence_argument(fcinfo);
    const Layout &layout = layout_argument(fcinfo, 1);
    require_sequence_owner(relid, "snowflake_bind()");
    require_served_database();

    // A server that cannot generate says so here, and not in the application's next insert.
    SnowflakeGenerator::check_usable(layout);
    set_binding(relid, {Binding::snowflake, layout});
    PG_RETURN_VOID();
}

SQL_FUNCTION(segment_bind)
{
    const Oid relid = sequence_argument(fcinfo);
    require_sequence_owner(relid, "segment_bind()");
    require_served_database();
    set_binding(relid, {Binding::segment, {}});
    PG_RETURN_VOID();
}

SQL_FUNCTION(unbind)
{
    const Oid relid = sequence_argument(fcinfo);
    require_sequence_owner(relid, "snowflake_unbind()");
    set_binding(relid, {});
    PG_RETURN_VOID();
}

SQL_FUNCTION(binding)
{
    const Binding binding = binding_of(PG_GETARG_OID(0));
    constexpr std::array generators{"native", "segment", "snowflake"};
    return Row{}
        .add_text(generators[binding.kind])
        .add_text(binding.kind == Binding::snowflake ? layout_name(binding.layout).data() : nullptr)
        .to_datum(fcinfo);
}

// Unlike pg_sequence_last_value(), it keeps no lock: a database can have more sequences than the
// lock table has room for.
SQL_FUNCTION(sequence_position)
{
    Relation sequence = try_relation_open(PG_GETARG_OID(0), RowExclusiveLock);
    if (sequence == nullptr)
        PG_RETURN_NULL();

    const bool is_readable = sequence->rd_rel->relkind == RELKIND_SEQUENCE &&
                             !RELATION_IS_OTHER_TEMP(sequence) &&
                             (RelationIsPermanent(sequence) || !RecoveryInProgress()) &&
                             may_see_position(RelationGetRelid(sequence));
    const SequenceState state = is_readable ? read_sequence(sequence) : SequenceState{};
    relation_close(sequence, RowExclusiveLock);
    if (!is_readable)
        PG_RETURN_NULL();
    return Row{}.add_bigint(state.last_value).add(BoolGetDatum(state.is_called)).to_datum(fcinfo);
}
