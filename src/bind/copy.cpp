#include "bind/copy.h"

#include "bind/first_binding.h"
#include "bind/replacements.h"
#include "bind/serve.h"
#include "pg/catalog.h"

namespace snowflake
{
namespace
{

struct ServedDefaults {
    Node **of_column; // by attribute number; null where COPY has no default to compile
    AttrNumber last;  // the last column whose default has a served call, or 0
};

// With the option DEFAULT, a row can ask for the default of any column.
bool may_use_any_default(const CopyStmt &statement)
{
    foreach_ptr(DefElem, option, statement.options) {
        if (strcmp(option->defname, "default") == 0)
            return true;
    }
    return false;
}

ServedDefaults serve_defaults(Relation table, const CopyStmt &statement)
{
    TupleDesc columns = RelationGetDescr(table);
    const List *given =
        may_use_any_default(statement) ? NIL : CopyGetAttnums(columns, table, statement.attlist);

    ServedDefaults served{static_cast<Node **>(palloc0((columns->natts + 1) * sizeof(Node *))), 0};
    for (int number = 1; number <= columns->natts; ++number) {
        const Form_pg_attribute column = TupleDescAttr(columns, number - 1);
        if (column->attisdropped || column->attgenerated != '\0' || list_member_int(given, number))
            continue;
        bool is_changed = false;
        served.of_column[number] =
            serve_copy_default(build_column_default(table, number), is_changed);
        if (is_changed)
            served.last = static_cast<AttrNumber>(number);
    }
    return served;
}

void set_default(TupleDesc columns, AttrNumber number, const char *expression)
{
    if (columns->constr == nullptr)
        columns->constr = static_cast<TupleConstr *>(palloc0(sizeof(TupleConstr)));
    TupleConstr &constraints = *columns->constr;

    AttrDefault *end = constraints.defval + constraints.num_defval;
    AttrDefault *entry = std::find_if(constraints.defval, end, [number](const AttrDefault &other) {
        return other.adnum == number;
    });
    if (entry != end) {
        pfree(entry->adbin);
    } else {
        const size_t size = ++constraints.num_defval * sizeof(AttrDefault);
        constraints.defval = static_cast<AttrDefault *>(
            constraints.defval != nullptr ? repalloc(constraints.defval, size) : palloc(size));
        entry = &constraints.defval[constraints.num_defval - 1];
    }
    *entry = {number, pstrdup(expression)};
    TupleDescAttr(columns, number - 1)->atthasdef = true;
    TupleDescAttr(columns, number - 1)->attidentity = '\0';
}

// The result is reference-counted and lives in CacheMemoryContext, like the relation cache's own
// descriptors, since other caches may take a reference to it.
TupleDesc with_defaults(TupleDesc original, const ServedDefaults &served)
{
    MemoryContext caller = MemoryContextSwitchTo(CacheMemoryContext);
    TupleDesc columns = CreateTupleDescCopyConstr(original);
    for (AttrNumber number = 1; number <= served.last; ++number) {
        if (served.of_column[number] == nullptr)
            continue;
        MemoryContextSwitchTo(caller);
        const char *expression = nodeToString(served.of_column[number]);
        MemoryContextSwitchTo(CacheMemoryContext);
        set_default(columns, number, expression);
    }
    MemoryContextSwitchTo(caller);
    columns->tdrefcount = 1;
    return columns;
}

void drop_reference(TupleDesc columns)
{
    Assert(columns->tdrefcount > 0);
    if (--columns->tdrefcount == 0)
        FreeTupleDesc(columns);
}

} // namespace

ServedCopy *ServedCopy::current_;

void ServedCopy::begin(const CopyStmt *statement)
{
    statement_ = statement;
    outer_ = std::exchange(current_, this);
}

void ServedCopy::end()
{
    // Only a COPY that has failed has left its substitute in place. The abort will close the table.
    if (table_ != nullptr)
        restore();
    if (substitute_ != nullptr)
        drop_reference(substitute_);
    current_ = outer_;
}

void ServedCopy::privileges_checked(const List *range_table)
{
    if (current_ == nullptr || current_->statement_ == nullptr || list_length(range_table) != 1)
        return;

    // Another library's hook may run queries of its own before the COPY. Citus runs the COPY
    // itself, and holds the lock without saying so in the entry.
    const RangeTblEntry *target = linitial_node(RangeTblEntry, range_table);
    if (target->rtekind == RTE_RELATION &&
        (target->rellockmode == RowExclusiveLock || target->rellockmode == NoLock) &&
        strcmp(get_rel_name(target->relid), current_->statement_->relation->relname) == 0)
        current_->substitute_if_needed(target->relid);
}

void ServedCopy::substitute_if_needed(Oid relid)
{
    const CopyStmt &statement = *std::exchange(statement_, nullptr);
    if (!serves_calls(Effect::writes))
        return;

    Relation table = relation_open(relid, NoLock);
    const ServedDefaults served = serve_defaults(table, statement);
    if (served.last == 0) {
        relation_close(table, NoLock);
        return;
    }

    // Folding constants runs users' functions, which must not see the substitute.
    std::for_each(served.of_column, served.of_column + served.last + 1, [](Node *&expression) {
        expression = eval_const_expressions(nullptr, expression);
    });

    // Simplifying this call is what restores the original.
    const Oid marker = find_replacement("last_copy_default", {ANYELEMENTOID, INTERNALOID});
    Node *&last = served.of_column[served.last];
    last = reinterpret_cast<Node *>(make_internal_call(marker, exprType(last), lappend(NIL, last)));

    substitute_ = with_defaults(RelationGetDescr(table), served);
    original_ = RelationGetDescr(table);
    ++original_->tdrefcount;
    table_ = table;
    install();
}

// Puts the substitute into the cache entry, which holds one reference to whichever descriptor
// it has.
void ServedCopy::install()
{
    ++substitute_->tdrefcount;
    drop_reference(std::exchange(table_->rd_att, substitute_));
}

// An invalidation rebuilds the entry, and so replaces the substitute. Install it again. The new
// descriptor can be dropped, because COPY's lock keeps the columns from changing and so it equals
// the original.
void ServedCopy::relation_invalidated()
{
    for (ServedCopy *copy = current_; copy != nullptr; copy = copy->outer_) {
        if (copy->table_ != nullptr)
            copy->install();
    }
}

void ServedCopy::defaults_compiled()
{
    if (current_ != nullptr && current_->table_ != nullptr) {
        Relation table = current_->table_;
        current_->restore();
        relation_close(table, NoLock);
    }
}

void ServedCopy::restore()
{
    drop_reference(std::exchange(table_->rd_att, original_));
    table_ = nullptr;
}

} // namespace snowflake

SQL_FUNCTION(last_copy_default)
{
    fcinfo->isnull = PG_ARGISNULL(0);
    return PG_GETARG_DATUM(0);
}

// Replaces the call with its argument.
SQL_FUNCTION(last_copy_default_support)
{
    Node *request = reinterpret_cast<Node *>(PG_GETARG_POINTER(0));
    if (!IsA(request, SupportRequestSimplify))
        PG_RETURN_POINTER(nullptr);
    snowflake::ServedCopy::defaults_compiled();
    PG_RETURN_POINTER(linitial(castNode(SupportRequestSimplify, request)->fcall->args));
}
