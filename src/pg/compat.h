// All of PostgreSQL's headers that we use, which the build precompiles, and every difference
// between versions 14 and 19. CONTRIBUTING.md has the rules for errors at the border of C and C++.
#pragma once

// PostgreSQL redefines names such as snprintf, so the standard headers come first.
#include <algorithm>
#include <array>
#include <atomic>
#include <bitset>
#include <cfloat>
#include <chrono>
#include <cmath>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

extern "C" {
#include "postgres.h"

#if PG_VERSION_NUM < 140000 || PG_VERSION_NUM >= 200000
#error "pg_snowflake is untested on this major version of PostgreSQL; see src/pg/README.md"
#endif

// Before 16 this is empty on Unix, where it would leave the entry points hidden.
#undef PGDLLEXPORT
#define PGDLLEXPORT __attribute__((visibility("default")))

#include "access/genam.h"
#include "access/heapam.h"
#include "access/heaptoast.h"
#include "access/hio.h"
#include "access/htup_details.h"
#include "access/parallel.h"
#include "access/relation.h"
#include "access/reloptions.h"
#include "access/rewriteheap.h"
#include "access/table.h"
#include "access/tableam.h"
#include "access/timeline.h"
#include "access/toast_internals.h"
#include "access/transam.h"
#include "access/xact.h"
#include "access/xlog.h"
#include "access/xlog_internal.h"
#include "access/xloginsert.h"
#if PG_VERSION_NUM >= 150000
#include "access/xlogrecovery.h"
#endif
#include "access/xlogutils.h"
#include "catalog/dependency.h"
#include "catalog/heap.h"
#include "catalog/index.h"
#include "catalog/indexing.h"
#include "catalog/namespace.h"
#include "catalog/objectaccess.h"
#include "catalog/objectaddress.h"
#include "catalog/partition.h"
#include "catalog/pg_am.h"
#include "catalog/pg_attrdef.h"
#include "catalog/pg_authid.h"
#include "catalog/pg_class.h"
#include "catalog/pg_constraint.h"
#include "catalog/pg_database.h"
#include "catalog/pg_db_role_setting.h"
#include "catalog/pg_depend.h"
#include "catalog/pg_extension.h"
#include "catalog/pg_foreign_server.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_language.h"
#include "catalog/pg_namespace.h"
#include "catalog/pg_opclass.h"
#include "catalog/pg_opfamily.h"
#include "catalog/pg_partitioned_table.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_seclabel.h"
#include "catalog/pg_sequence.h"
#include "catalog/pg_statistic.h"
#include "catalog/pg_subscription.h"
#include "catalog/pg_subscription_rel.h"
#include "catalog/pg_tablespace.h"
#include "catalog/pg_trigger.h"
#include "catalog/pg_type.h"
#include "catalog/pg_user_mapping.h"
#include "catalog/storage.h"
#include "catalog/toasting.h"
#include "commands/comment.h"
#include "commands/copy.h"
#include "commands/dbcommands.h"
#include "commands/defrem.h"
#include "commands/event_trigger.h"
#include "commands/extension.h"
#include "commands/matview.h"
#include "commands/proclang.h"
#include "commands/seclabel.h"
#include "commands/sequence.h"
#if PG_VERSION_NUM >= 190000
#include "commands/sequence_xlog.h"
#endif
#include "commands/tablecmds.h"
#include "commands/tablespace.h"
#include "commands/trigger.h"
#include "common/controldata_utils.h"
#include "common/hashfn.h"
#include "executor/executor.h"
#include "executor/functions.h"
#include "executor/spi.h"
#include "fmgr.h"
#include "foreign/foreign.h"
#include "funcapi.h"
#include "libpq/pqformat.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "nodes/plannodes.h"
#include "nodes/supportnodes.h"
#include "optimizer/optimizer.h"
#include "optimizer/plancat.h"
#include "optimizer/planner.h"
#include "parser/analyze.h"
#include "parser/parse_coerce.h"
#include "parser/parse_expr.h"
#include "parser/parse_func.h"
#include "parser/parse_relation.h"
#include "parser/parse_type.h"
#include "parser/parser.h"
#include "parser/parsetree.h"
#include "pgstat.h"
#include "port/pg_bitutils.h"
#include "port/pg_crc32c.h"
#include "postmaster/bgworker.h"
#include "postmaster/interrupt.h"
#include "postmaster/postmaster.h"
#include "replication/logicalworker.h"
#include "replication/syncrep.h"
#include "replication/walreceiver.h"
#include "replication/walsender.h"
#include "replication/walsender_private.h"
#include "rewrite/rewriteHandler.h"
#include "rewrite/rewriteManip.h"
#include "storage/buf_internals.h"
#include "storage/bufmgr.h"
#include "storage/dsm.h"
#include "storage/fd.h"
#include "storage/ipc.h"
#include "storage/latch.h"
#include "storage/lmgr.h"
#include "storage/lwlock.h"
#include "storage/proc.h"
#include "storage/procarray.h"
#include "storage/procsignal.h"
#include "storage/shmem.h"
#include "storage/sinvaladt.h"
#include "storage/smgr.h"
#include "storage/spin.h"
#include "tcop/pquery.h"
#include "tcop/tcopprot.h"
#include "tcop/utility.h"
#include "utils/acl.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/catcache.h"
#include "utils/datetime.h"
#include "utils/fmgroids.h"
#include "utils/fmgrprotos.h"
#include "utils/guc.h"
#include "utils/guc_tables.h"
#include "utils/hsearch.h"
#include "utils/inval.h"
#include "utils/jsonb.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/numeric.h"
#include "utils/plancache.h"
#include "utils/regproc.h"
#include "utils/rel.h"
#include "utils/resowner.h"
#include "utils/rls.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"
#include "utils/timeout.h"
#include "utils/timestamp.h"
#include "utils/tuplestore.h"
#include "utils/varlena.h"
#include "utils/wait_event.h"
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

// Loops over a List that declare their variable. PostgreSQL's own came with 17, at first in a form
// that C++ refuses. NOLINTBEGIN(bugprone-macro-parentheses)
#undef foreach_int
#undef foreach_oid
#undef foreach_ptr
#define foreach_as(type, var, list, value_of)                                                      \
    for (ForEachState var##_at{list, 0}; var##_at.i < list_length(var##_at.l); ++var##_at.i)       \
        if (auto var = static_cast<type>(value_of(var##_at.l, var##_at.i)); true)
#define foreach_int(var, list) foreach_as(int, var, list, list_nth_int)
#define foreach_oid(var, list) foreach_as(Oid, var, list, list_nth_oid)
#define foreach_ptr(type, var, list) foreach_as(type *, var, list, list_nth)
// NOLINTEND(bugprone-macro-parentheses)

#if PG_VERSION_NUM < 190000
#define PG_SIG_IGN SIG_IGN
#else
// PostgreSQL's macro refuses nullptr.
#undef PointerGetDatum
#define PointerGetDatum(pointer) reinterpret_cast<uintptr_t>(static_cast<const void *>(pointer))
#endif

namespace snowflake
{

// What a callback of a catalog cache is given.
using CacheId = std::conditional_t<(PG_VERSION_NUM >= 190000), SysCacheIdentifier, int>;

// For assertions. Each lightweight lock that a process holds keeps interrupts off.
inline bool holds_no_lightweight_lock()
{
    return InterruptHoldoffCount == 0;
}

inline LocalTransactionId local_transaction_id(const PGPROC *process = MyProc)
{
#if PG_VERSION_NUM >= 170000
    return process->vxid.lxid;
#else
    return process->lxid;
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
using RelFileLocator = RelFileNode;
#define rd_locator rd_node
#define relNumber relNode
#define rd_firstRelfilelocatorSubid rd_firstRelfilenodeSubid
#define rd_newRelfilelocatorSubid rd_newRelfilenodeSubid
#define RelationSetNewRelfilenumber RelationSetNewRelfilenode
#endif

inline void foreign_key_columns(HeapTuple constraint, int &count, AttrNumber *referencing,
                                AttrNumber *referenced)
{
#if PG_VERSION_NUM >= 150000
    DeconstructFkConstraintRow(constraint, &count, referencing, referenced, nullptr, nullptr,
                               nullptr, nullptr, nullptr);
#else
    DeconstructFkConstraintRow(constraint, &count, referencing, referenced, nullptr, nullptr,
                               nullptr);
#endif
}

// Before 15, no sequence is unlogged.
inline void make_sequence_logged(Oid relid)
{
#if PG_VERSION_NUM >= 150000
    SequenceChangePersistence(relid, RELPERSISTENCE_PERMANENT);
#endif
}

#if PG_VERSION_NUM < 170000
#define INVALID_PROC_NUMBER InvalidBackendId
#endif

inline Buffer read_permanent_buffer(RelFileLocator file, BlockNumber block)
{
#if PG_VERSION_NUM >= 150000
    return ReadBufferWithoutRelcache(file, MAIN_FORKNUM, block, RBM_NORMAL, nullptr, true);
#else
    // That function is only for recovery here. The storage manager points at the entry, which must
    // therefore outlast an error.
    MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);
    Relation relation = CreateFakeRelcacheEntry(file);
    MemoryContextSwitchTo(caller);
    const Buffer buffer = ReadBuffer(relation, block);
    FreeFakeRelcacheEntry(relation);
    return buffer;
#endif
}

// The BM_ flags, and counts that we do not read.
inline uint64 buffer_state(BufferDesc *buffer)
{
#if PG_VERSION_NUM >= 190000
    return pg_atomic_read_u64(&buffer->state);
#else
    return pg_atomic_read_u32(&buffer->state);
#endif
}

// One process makes a tranche, and each that uses its locks then calls name_tranche().
inline int new_tranche(const char *name)
{
#if PG_VERSION_NUM >= 190000
    return LWLockNewTrancheId(name);
#else
    return LWLockNewTrancheId();
#endif
}

inline void name_tranche(int tranche, const char *name)
{
#if PG_VERSION_NUM < 190000
    LWLockRegisterTranche(tranche, name);
#endif
}

inline XLogRecPtr flushed_lsn()
{
#if PG_VERSION_NUM >= 150000
    return GetFlushRecPtr(nullptr);
#else
    return GetFlushRecPtr();
#endif
}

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
#define check_can_set_role check_is_member_of_role

inline bool object_ownercheck(Oid catalog, Oid object, Oid role)
{
    if (catalog == DatabaseRelationId)
        return pg_database_ownercheck(object, role);
    Assert(catalog == RelationRelationId);
    return pg_class_ownercheck(object, role);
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

inline bool is_enforced(const FormData_pg_constraint &constraint)
{
#if PG_VERSION_NUM >= 180000
    return constraint.conenforced;
#else
    return true;
#endif
}

inline bool sets_expression(const AlterTableCmd &command)
{
#if PG_VERSION_NUM >= 170000
    return command.subtype == AT_SetExpression;
#else
    return false;
#endif
}

inline bool reads_last_value(Oid function)
{
#if PG_VERSION_NUM >= 180000
    if (function == F_PG_GET_SEQUENCE_DATA)
        return true;
#endif
    return function == F_PG_SEQUENCE_LAST_VALUE;
}

// Whether such a function has the page's LSN as a third column.
inline bool gives_page_lsn(Oid function)
{
#if PG_VERSION_NUM >= 190000
    return function == F_PG_GET_SEQUENCE_DATA;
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

inline IndexScanDesc begin_index_scan(Relation table, Relation index, Snapshot snapshot, int keys)
{
#if PG_VERSION_NUM >= 190000
    return index_beginscan(table, index, snapshot, nullptr, keys, 0, SO_NONE);
#elif PG_VERSION_NUM >= 180000
    return index_beginscan(table, index, snapshot, nullptr, keys, 0);
#else
    return index_beginscan(table, index, snapshot, keys, 0);
#endif
}

// Adds an index that is no constraint's, in any schema.
inline Oid create_plain_index(Relation table, const char *name, IndexInfo *info, List *columns,
                              Oid tablespace, Oid *collations, Oid *classes, Datum *class_options,
                              int16 *orders, Datum options, uint16 flags)
{
#if PG_VERSION_NUM >= 170000
    return index_create(table, name, InvalidOid, InvalidOid, InvalidOid, InvalidOid, info, columns,
                        info->ii_Am, tablespace, collations, classes, class_options, orders,
                        nullptr, options, flags, 0, true, true, nullptr);
#else
    IndexInfo with_options = *info;
    with_options.ii_OpclassOptions = class_options;
    return index_create(table, name, InvalidOid, InvalidOid, InvalidOid, InvalidOid, &with_options,
                        columns, info->ii_Am, tablespace, collations, classes, orders, options,
                        flags, 0, true, true, nullptr);
#endif
}

// Fills the new file of an empty table's index, without a look at the index's expressions.
inline void build_empty_index(Relation table, Relation index)
{
#if PG_VERSION_NUM >= 190000
    index_build(table, index, BuildDummyIndexInfo(index), true, false, false);
#else
    index_build(table, index, BuildDummyIndexInfo(index), true, false);
#endif
}

// Inserts a row, or with `old` updates one, and makes its entries in the table's open indexes.
inline void store_indexed(ResultRelInfo *table, EState *state, ItemPointer old, TupleTableSlot *row)
{
#if PG_VERSION_NUM >= 160000
    TU_UpdateIndexes indexes = TU_All;
#else
    bool indexes = true;
#endif
    if (old != nullptr)
        simple_table_tuple_update(table->ri_RelationDesc, old, row, InvalidSnapshot, &indexes);
    else
        simple_table_tuple_insert(table->ri_RelationDesc, row);
#if PG_VERSION_NUM >= 190000
    if (indexes != TU_None)
        ExecInsertIndexTuples(table, state, indexes == TU_Summarizing ? EIIT_ONLY_SUMMARIZING : 0,
                              row, NIL, nullptr);
#elif PG_VERSION_NUM >= 160000
    if (indexes != TU_None)
        ExecInsertIndexTuples(table, row, state, false, false, nullptr, NIL,
                              indexes == TU_Summarizing);
#else
    if (indexes)
        ExecInsertIndexTuples(table, row, state, false, false, nullptr, NIL);
#endif
}

// From 16 on, a bulk insert extends its table in ever larger steps. What is left of the last step
// stays empty, which adds up over many short transactions.
inline void extend_as_needed(BulkInsertState bulk)
{
#if PG_VERSION_NUM >= 160000
    bulk->already_extended_by = 0;
#endif
}

inline void store_default(Relation table, AttrNumber column, Node *expression)
{
#if PG_VERSION_NUM >= 180000
    StoreAttrDefault(table, column, expression, true);
#else
    StoreAttrDefault(table, column, expression, true, false);
#endif
}

inline Node *without_virtual_columns(Node *expression, Relation table)
{
#if PG_VERSION_NUM >= 180000
    return expand_generated_columns_in_expr(expression, table, 1);
#else
    return expression;
#endif
}

// For a descriptor whose columns were filled in by hand.
inline TupleDesc finished_descriptor(TupleDesc columns)
{
#if PG_VERSION_NUM >= 180000
    for (int index = 0; index < columns->natts; ++index)
        populate_compact_attribute(columns, index);
#endif
#if PG_VERSION_NUM >= 190000
    TupleDescFinalize(columns);
#endif
    return columns;
}

inline FuncCandidateList functions_named(List *name, int arguments)
{
#if PG_VERSION_NUM >= 190000
    int why_none = 0;
    return FuncnameGetCandidates(name, arguments, NIL, true, true, false, true, &why_none);
#else
    return FuncnameGetCandidates(name, arguments, NIL, true, true, false, true);
#endif
}

// From 1 to pgstat_fetch_stat_numbackends().
inline const PgBackendStatus &activity_at(int index)
{
#if PG_VERSION_NUM >= 160000
    return pgstat_get_local_beentry_by_index(index)->backendStatus;
#else
    return pgstat_fetch_stat_local_beentry(index)->backendStatus;
#endif
}

// Before 16, only a superuser can create a subscription.
inline bool must_use_password(const Subscription &subscription)
{
#if PG_VERSION_NUM >= 160000
    return subscription.passwordrequired && !superuser_arg(subscription.owner);
#else
    return false;
#endif
}

constexpr bool subscriptions_have_sequences = PG_VERSION_NUM >= 190000;

// From 19 on, a subscription can name a foreign server instead, and then this can raise an error.
constexpr bool conninfo_can_fail = PG_VERSION_NUM >= 190000;

inline const char *subscription_conninfo(Subscription &subscription)
{
#if PG_VERSION_NUM >= 190000
    return SubscriptionConninfo(&subscription);
#else
    return subscription.conninfo;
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

#if PG_VERSION_NUM < 160000
// Where a setting is, or would be, in the sorted array of all settings.
inline config_generic **place_of_setting(std::string_view name)
{
    const auto is_before = [name](const config_generic *setting) {
        return std::lexicographical_compare(
            setting->name, setting->name + strlen(setting->name), name.begin(), name.end(),
            [](char a, char b) { return char(pg_ascii_tolower(a)) < char(pg_ascii_tolower(b)); });
    };
    config_generic **all = get_guc_variables();
    return std::partition_point(all, all + GetNumConfigOptions(), is_before);
}
#endif

// Null if there is neither such a setting nor a placeholder for it.
inline config_generic *find_setting(const char *name)
{
#if PG_VERSION_NUM >= 160000
    return find_option(name, false, true, ERROR);
#else
    config_generic **place = place_of_setting(name);
    return place != get_guc_variables() + GetNumConfigOptions() &&
                   pg_strcasecmp((*place)->name, name) == 0
               ? *place
               : nullptr;
#endif
}

// Calls define(a name) to define the setting `name`, which must be a constant.
//
// Before PostgreSQL 16, each new setting has all settings sorted again, unless it comes last. For
// our settings that would take longer than a new connection's first query. So a new one is
// defined under a name that does come last, and is then renamed and moved to its place.
template <typename Define>
void define_setting(const char *name, Define define)
{
#if PG_VERSION_NUM < 160000
    if (find_setting(name) == nullptr) {
        define("~");
        config_generic **last = place_of_setting("~"), **place = place_of_setting(name);
        (*last)->name = name;
        std::rotate(place, last, last + 1);
        return;
    }
#endif
    define(name);
}

// The part of a setting that depends on its type, such as config_bool.
template <typename Typed>
Typed *typed_setting(config_generic *setting)
{
#if PG_VERSION_NUM >= 190000
    return reinterpret_cast<Typed *>(&setting->_bool); // a union
#else
    return reinterpret_cast<Typed *>(setting);
#endif
}

// Where the reset value of a setting that is not defined yet came from.
inline GucSource placeholder_source_of(const char *name)
{
    const config_generic *setting = find_setting(name);
    return setting != nullptr ? setting->reset_source : PGC_S_DEFAULT;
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

inline void free_for_setting(void *memory)
{
#if PG_VERSION_NUM >= 160000
    guc_free(memory);
#else
    free(memory);
#endif
}

} // namespace snowflake
