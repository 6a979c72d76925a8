#include "bind/new_keys.h"

#include "bind/bind.h"
#include "bind/replacements.h"
#include "pg/settings.h"
#include "pg/spi.h"
#include "sequence/altering.h"
#include "sequence/key_columns.h"
#include "snowflake/generator.h"
#include "snowflake/worker_id.h"

namespace snowflake
{
namespace
{

int bind_new = Binding::none;

// The type of the column that owns the sequence, or else the sequence's own type.
Oid key_type(Oid relid)
{
    if (const ObjectAddress owner = owning_column(relid); OidIsValid(owner.objectId))
        return getBaseType(get_atttype(owner.objectId, static_cast<AttrNumber>(owner.objectSubId)));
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
    if (!replacements())
        blockers.add("This database does not have pg_snowflake 1.1 or later.");
    if (binding.kind == Binding::snowflake && !has_worker_id(binding.layout))
        blockers.add("This server has no worker id for the default layout. Set "
                     "pg_snowflake.worker_id.");
    if (!blockers.has_any())
        blockers = try_change_binding(relid, binding, Origin::request);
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
    if (bind_new == Binding::none || creating_extension || IsBinaryUpgrade || is_running_a_dump() ||
        binding_of(relid).kind != Binding::none)
        return;
    log_sequence_of_unlogged_table(relid);
    if (get_rel_persistence(relid) != RELPERSISTENCE_PERMANENT)
        return;

    if (const Blockers blockers = try_to_bind(relid); blockers.has_any())
        ereport(NOTICE, errmsg("sequence %s stays native", shown_name(relid)),
                errdetail("%s", blockers.text()));
}

} // namespace snowflake
