#include "bind/new_sequences.h"

#include "bind/bind.h"
#include "bind/stand_ins.h"
#include "pg/stable_names.h"
#include "snowflake/worker_id.h"

extern "C" {
#include "access/htup_details.h"
#include "catalog/dependency.h"
#include "catalog/pg_sequence.h"
#include "catalog/pg_type.h"
#include "commands/extension.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"
}

namespace snowflake
{
namespace
{

int bind_new = Binding::none;

// The type of the column that owns the sequence, or else the sequence's own type.
Oid key_type(Oid relid)
{
    Oid table = InvalidOid;
    int32 column = 0;
    if (sequenceIsOwned(relid, DEPENDENCY_AUTO, &table, &column) ||
        sequenceIsOwned(relid, DEPENDENCY_INTERNAL, &table, &column))
        return getBaseType(get_atttype(table, static_cast<AttrNumber>(column)));
    return GetSysCacheOid1(SEQRELID, Anum_pg_sequence_seqtypid, ObjectIdGetDatum(relid));
}

// A coordinator counts even if the server has no lease at the moment. The lease will come, and the
// sequence must not be left native because of a short outage.
bool has_worker_id(const Layout &layout)
{
    return worker_source(snowflake_settings()) == WorkerSource::lease || current_worker(layout);
}

Blockers try_to_bind(Oid relid)
{
    const Binding binding = bind_new == Binding::snowflake && key_type(relid) == INT8OID
                                ? Binding{Binding::snowflake, presets[0].layout}
                                : Binding{Binding::segment, {}};
    Blockers blockers;
    if (!stand_ins())
        blockers.add("This database does not have pg_snowflake 1.1 or later.");
    if (binding.kind == Binding::snowflake && !has_worker_id(binding.layout))
        blockers.add("This server has no worker id for the default layout. Set "
                     "pg_snowflake.worker_id.");
    if (!blockers.has_any())
        blockers = try_change_binding(relid, binding);
    if (!blockers.has_any())
        store_binding(relid, binding);
    return blockers;
}

} // namespace

void define_bind_new_setting()
{
    static const config_enum_entry values[] = {
        {"off", Binding::none, false},
        {"segment", Binding::segment, false},
        {"snowflake", Binding::snowflake, false},
        {nullptr, 0, false},
    };
    DefineCustomEnumVariable("pg_snowflake.bind_new", "What new sequences are bound to.", nullptr,
                             &bind_new, Binding::none, values, PGC_SUSET, allow_in_parallel,
                             nullptr, nullptr, nullptr);
}

void bind_if_wanted(Oid relid)
{
    // An event trigger may have bound it already.
    if (bind_new == Binding::none || creating_extension || IsBinaryUpgrade || is_restoring() ||
        get_rel_persistence(relid) != RELPERSISTENCE_PERMANENT ||
        binding_of(relid).kind != Binding::none)
        return;

    if (const Blockers blockers = try_to_bind(relid); blockers.has_any())
        ereport(NOTICE, errmsg("sequence %s stays native", shown_name(relid)),
                errdetail("%s", blockers.text()));
}

} // namespace snowflake
