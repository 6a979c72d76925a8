#include "bind/inlining.h"

#include "bind/remembered.h"
#include "bind/stand_ins.h"

extern "C" {
#include "access/htup_details.h"
#include "catalog/pg_language.h"
#include "catalog/pg_proc.h"
#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"
#include "utils/syscache.h"
}

namespace snowflake
{
namespace
{

bool has_sequence_call(Node *node, void *context)
{
    if (node == nullptr)
        return false;
    if (IsA(node, Query))
        return query_tree_walker(castNode(Query, node), tree_callback(has_sequence_call), context,
                                 0);
    return (IsA(node, FuncExpr) && is_sequence_function(castNode(FuncExpr, node)->funcid)) ||
           expression_tree_walker(node, tree_callback(has_sequence_call), context);
}

bool may_have_sequence_call(HeapTuple function)
{
    bool is_null = false;
    const Datum tree = SysCacheGetAttr(PROCOID, function, Anum_pg_proc_prosqlbody, &is_null);
    if (!is_null)
        return has_sequence_call(static_cast<Node *>(stringToNode(TextDatumGetCString(tree))),
                                 nullptr);
    const Datum source = SysCacheGetAttr(PROCOID, function, Anum_pg_proc_prosrc, &is_null);
    return mentions_sequence_function(TextDatumGetCString(source));
}

bool could_hide_a_call(Oid function)
{
    HeapTuple row = SearchSysCache1(PROCOID, ObjectIdGetDatum(function));
    if (!HeapTupleIsValid(row))
        return false;

    // The planner inlines no body that is more volatile than its function is declared to be,
    // except that of a function which returns a set.
    const auto *definition = reinterpret_cast<Form_pg_proc>(GETSTRUCT(row));
    const bool result =
        definition->prolang == SQLlanguageId &&
        (definition->provolatile == PROVOLATILE_VOLATILE) != definition->proretset &&
        may_have_stand_ins() && may_have_sequence_call(row) && stand_ins();
    ReleaseSysCache(row);
    return result;
}

} // namespace

// The last answer is kept, because every statement asks about each function that it calls, and that
// includes the generators and the stand-ins.
bool must_not_be_inlined(Oid function)
{
    static Oid last_function;
    static Remembered<bool> answer;
    if (std::exchange(last_function, function) != function)
        answer = {};
    return answer.get(changes_to_functions(), [function] { return could_hide_a_call(function); });
}

} // namespace snowflake
