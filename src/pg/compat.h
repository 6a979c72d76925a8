// The way in to PostgreSQL's headers, and every difference between versions 14 and 18.
//
// Rules at the border between C and C++:
// - ereport() is a longjmp. No object with a destructor may be alive across a call that can
//   raise an error, so our types release their locks and pins explicitly.
// - No exception may reach PostgreSQL. Code that allocates with new, which is only the code that
//   talks to stores, runs inside without_postgres() (see stores/access.h).
#pragma once

// PostgreSQL redefines names such as snprintf, so the standard headers come first.
#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

extern "C" {
#include "postgres.h"

#if PG_VERSION_NUM < 140000 || PG_VERSION_NUM >= 190000
#error "pg_snowflake is untested on this major version of PostgreSQL; see src/pg/README.md"
#endif

// Before 16 this is empty on Unix, where it would leave the entry points hidden.
#undef PGDLLEXPORT
#define PGDLLEXPORT __attribute__((visibility("default")))

#include "access/htup_details.h"
#include "access/xact.h"
#include "access/xlog.h"
#include "catalog/pg_foreign_server.h"
#include "catalog/pg_namespace.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "commands/sequence.h"
#include "fmgr.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "replication/syncrep.h"
#include "replication/walsender.h"
#include "replication/walsender_private.h"
#include "storage/latch.h"
#include "storage/lmgr.h"
#include "storage/lwlock.h"
#include "storage/proc.h"
#include "storage/procarray.h"
#include "storage/sinvaladt.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/guc_tables.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"
}

// Defines the C function behind a SQL function. The prefix keeps the symbol apart from those of
// other extensions, since PostgreSQL loads all libraries into one namespace.
#define SQL_FUNCTION(name)                                                                         \
    extern "C" {                                                                                   \
    PGDLLEXPORT Datum pg_snowflake_##name(PG_FUNCTION_ARGS);                                       \
    PG_FUNCTION_INFO_V1(pg_snowflake_##name);                                                      \
    }                                                                                              \
    Datum pg_snowflake_##name(PG_FUNCTION_ARGS)

// From 18 on, PostgreSQL's own definition leaves a field out, which C++ compilers warn about.
#if PG_VERSION_NUM >= 180000
#undef PG_MODULE_MAGIC
#define PG_MODULE_MAGIC PG_MODULE_MAGIC_EXT(.name = nullptr, .version = nullptr)
#endif

// Before 17, the loops over a List that declare their variable are missing.
#if PG_VERSION_NUM < 170000
#define foreach_as(type, var, list, value_of)                                                      \
    for (ForEachState var##_at{list, 0}; var##_at.i < list_length(var##_at.l); ++var##_at.i)       \
        if (auto var = static_cast<type>(value_of(var##_at.l, var##_at.i)); true)
#define foreach_oid(var, list) foreach_as(Oid, var, list, list_nth_oid)
#define foreach_ptr(type, var, list) foreach_as(type *, var, list, list_nth)
#endif

#ifndef CLOCK_REALTIME_COARSE
#define CLOCK_REALTIME_COARSE CLOCK_REALTIME
#endif

namespace snowflake
{

// For assertions. Each lightweight lock that a process holds keeps interrupts off.
inline bool holds_no_lightweight_lock()
{
    return InterruptHoldoffCount == 0;
}

inline LocalTransactionId local_transaction_id()
{
#if PG_VERSION_NUM >= 170000
    return MyProc->vxid.lxid;
#else
    return MyProc->lxid;
#endif
}

// The id of the process that runs the transaction, or has run it. Otherwise 0.
inline int process_of(const VirtualTransactionId &transaction)
{
#if PG_VERSION_NUM >= 170000
    const PGPROC *process = ProcNumberGetProc(transaction.procNumber);
#else
    const PGPROC *process = BackendIdGetProc(transaction.backendId);
#endif
    return process != nullptr ? process->pid : 0;
}

// The caller must not be in recovery.
inline TimeLineID current_timeline()
{
#if PG_VERSION_NUM >= 150000
    return GetWALInsertionTimeLine();
#else
    // The first call that finds recovery over sets the variable.
    return RecoveryInProgress() ? 0 : ThisTimeLineID;
#endif
}

// Release 16 renamed the fields that say which file a relation has.
#if PG_VERSION_NUM < 160000
#define rd_locator rd_node
#define relNumber relNode
#define rd_firstRelfilelocatorSubid rd_firstRelfilenodeSubid
#endif

// Whether synchronous_standby_names is set. The checkpointer publishes that in one byte of shared
// memory; until it has, just after a start, this process's own setting decides. Minor releases
// changed the byte from a flag to two bits, so the version of the running server says how to read
// it, and not the version of the headers.
inline bool has_synchronous_standbys()
{
    static const bool has_bits = [] {
        constexpr std::array first_with_bits{140018, 150013, 160009, 170005, 180000};
        const long running =
            strtol(GetConfigOption("server_version_num", false, false), nullptr, 10);
        return running >= first_with_bits[std::min(PG_VERSION_NUM / 10000, 18) - 14];
    }();
#ifdef SYNC_STANDBY_DEFINED
    const void *field = &WalSndCtl->sync_standbys_status;
#else
    const void *field = &WalSndCtl->sync_standbys_defined;
#endif
    constexpr uint8 is_published = 1, is_defined = 2;
    const uint8 status = *static_cast<const volatile uint8 *>(field);
    if (status == 0)
        return SyncRepStandbyNames != nullptr && SyncRepStandbyNames[0] != '\0';
    return !has_bits || status == (is_published | is_defined);
}

#if PG_VERSION_NUM < 160000
inline bool object_ownercheck(Oid catalog, Oid relation, Oid role)
{
    Assert(catalog == RelationRelationId);
    return pg_class_ownercheck(relation, role);
}

inline AclResult object_aclcheck(Oid catalog, Oid object, Oid role, AclMode mode)
{
    if (catalog == NamespaceRelationId)
        return pg_namespace_aclcheck(object, role, mode);
    if (catalog == ProcedureRelationId)
        return pg_proc_aclcheck(object, role, mode);
    Assert(catalog == ForeignServerRelationId);
    return pg_foreign_server_aclcheck(object, role, mode);
}
#endif

// A walker or a mutator, as the functions of nodeFuncs.h take it. Before 16 they declare it
// without parameters, which in C++ means that it has none.
template <typename Result>
auto tree_callback(Result (*callback)(Node *, void *))
{
#if PG_VERSION_NUM >= 160000
    return callback;
#else
    return reinterpret_cast<Result (*)()>(reinterpret_cast<void (*)()>(callback));
#endif
}

inline bool is_merge(const Node *statement)
{
#if PG_VERSION_NUM >= 150000
    return IsA(statement, MergeStmt);
#else
    return false;
#endif
}

inline void make_null(A_Const *literal)
{
#if PG_VERSION_NUM >= 150000
    literal->isnull = true;
#else
    literal->val.type = T_Null;
#endif
}

inline Oid primary_key_index(Relation table)
{
#if PG_VERSION_NUM >= 180000
    return RelationGetPrimaryKeyIndex(table, false);
#else
    return RelationGetPrimaryKeyIndex(table);
#endif
}

// Before 17, every extension's waits show as "Extension".
inline uint32 register_wait_event(const char *name)
{
#if PG_VERSION_NUM >= 170000
    return WaitEventExtensionNew(name);
#else
    return PG_WAIT_EXTENSION;
#endif
}

inline void reserve_setting_prefix(const char *prefix)
{
#if PG_VERSION_NUM >= 150000
    MarkGUCPrefixReserved(prefix);
#else
    EmitWarningsOnPlaceholders(prefix);
#endif
}

// The library can be loaded in the middle of a parallel query. Old minor releases lack the flag.
#ifdef GUC_ALLOW_IN_PARALLEL
constexpr int allow_in_parallel = GUC_ALLOW_IN_PARALLEL;
#else
constexpr int allow_in_parallel = 0;
#endif

// Where the reset value of a setting that is not defined yet came from.
inline GucSource placeholder_source_of(const char *name)
{
#if PG_VERSION_NUM >= 160000
    const config_generic *setting = find_option(name, false, true, ERROR);
    return setting != nullptr ? setting->reset_source : PGC_S_DEFAULT;
#else
    config_generic **all = get_guc_variables();
    for (int index = GetNumConfigOptions() - 1; index >= 0; --index) {
        if ((all[index]->flags & GUC_CUSTOM_PLACEHOLDER) != 0 &&
            pg_strcasecmp(all[index]->name, name) == 0)
            return all[index]->reset_source;
    }
    return PGC_S_DEFAULT;
#endif
}

// Memory that a check hook can hand to the settings machinery, or null.
inline void *allocate_for_setting(size_t size)
{
#if PG_VERSION_NUM >= 160000
    return guc_malloc(LOG, size);
#else
    return malloc(size);
#endif
}

} // namespace snowflake
