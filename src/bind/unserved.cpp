#include "bind/unserved.h"

#include "bind/calls.h"
#include "bind/first_binding.h"
#include "bind/replacements.h"
#include "pg/catalog.h"
#include "sequence/cluster.h"
#include "sequence/label.h"
#include "sequence/lastval.h"

namespace snowflake
{
namespace
{

// The result type of a function in C that is not ours and may draw, and otherwise InvalidOid. One
// that draws must be told its sequence, as an argument or by its trigger. So uuid_generate_v4() and
// its like do not count, and slow no bound key down.
Oid result_of_foreign_code(Oid function)
{
    HeapTuple row = SearchSysCache1(PROCOID, ObjectIdGetDatum(function));
    if (!HeapTupleIsValid(row))
        return InvalidOid;
    const auto *definition = reinterpret_cast<Form_pg_proc>(GETSTRUCT(row));
    // A cluster's functions are in pg_catalog, and draw from none of the application's sequences.
    const bool is_foreign =
        (cluster_hooks == nullptr || definition->pronamespace != PG_CATALOG_NAMESPACE) &&
        definition->provolatile == PROVOLATILE_VOLATILE &&
        (definition->pronargs > 0 || definition->prorettype == TRIGGEROID) &&
        (definition->prolang == ClanguageId || definition->prolang == INTERNALlanguageId) &&
        !has_own_symbol(row);
    const Oid result = is_foreign ? definition->prorettype : InvalidOid;
    ReleaseSysCache(row);
    return result;
}

// The last answer is kept, because every statement asks about the replacements.
Oid foreign_result(Oid function)
{
    static CachedForLast<Oid> answer;
    return function >= FirstNormalObjectId && may_have_replacements()
               ? answer.get(function, function_changes, result_of_foreign_code)
               : InvalidOid;
}

void refuse(Oid function)
{
    ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
            errmsg("%s() cannot be used here with bound sequences", get_func_name(function)),
            errdetail("pg_snowflake does not see which sequence this call is about."),
            errhint("Call it in a query, or wrap it in a function."));
}

} // namespace

void check_unserved_call(Oid function)
{
    switch (function) {
    case F_NEXTVAL:
        if (serves_calls(Effect::reads))
            expect_unserved_draws(Odds::likely);
        break;
    case F_CURRVAL:
        if (has_bound_values)
            refuse(function);
        break;
    case F_LASTVAL:
        if (is_lastval_bound())
            refuse(function);
        refuse_lastval_of_key();
        break;
    case F_SETVAL_REGCLASS_INT8:
    case F_SETVAL_REGCLASS_INT8_BOOL:
        if (serves_calls(Effect::reads) && has_bound_sequences())
            refuse(function);
        break;
    default:
        if (OidIsValid(foreign_result(function)) && serves_calls(Effect::reads))
            expect_unserved_draws(Odds::possible);
    }
}

void check_unserved_trigger(Oid function)
{
    if (foreign_result(function) == TRIGGEROID && serves_calls(Effect::reads))
        expect_unserved_draws(Odds::possible);
}

// A new identity column is filled without any call.
void check_unserved_statement(Node *statement)
{
    foreach_ptr(AlterTableCmd, command,
                IsA(statement, AlterTableStmt) ? castNode(AlterTableStmt, statement)->cmds : NIL) {
        foreach_ptr(Constraint, constraint,
                    command->subtype == AT_AddColumn
                        ? castNode(ColumnDef, command->def)->constraints
                        : NIL) {
            if (constraint->contype == CONSTR_IDENTITY && serves_calls(Effect::reads))
                expect_unserved_draws(Odds::likely);
        }
    }
}

// The sequence's page is still locked, so this cannot ask the catalogs whether it is bound. Nothing
// announces the draw for an identity that a subscriber fills in, but no bigint runs out natively.
void explain_unserved_draw(ErrorData &error)
{
    if (error.sqlerrcode != ERRCODE_SEQUENCE_GENERATOR_LIMIT_EXCEEDED || error.detail != nullptr ||
        error.funcname == nullptr || strcmp(error.funcname, "nextval_internal") != 0 ||
        !(may_draw_unserved() || is_binding_transaction() ||
          (IsLogicalWorker() && strstr(error.message, "9223372036854775807") != nullptr)))
        return;
    error.detail =
        pstrdup("If the sequence is bound to Snowflake IDs or attached to stores, it has not run "
                "out: pg_snowflake cannot intercept this call, and makes it fail.");
    error.hint =
        psprintf("%sPut the nextval() into a function in SQL or PL/pgSQL, and call that in "
                 "its place. Or call snowflake_unbind().",
                 is_binding_transaction()
                     ? "If this statement has made the database's first binding, call nextval() "
                       "in a later one. Otherwise: "
                     : "");
}

} // namespace snowflake
