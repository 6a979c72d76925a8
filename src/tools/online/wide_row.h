// Makes the wide row of a narrow one, as ALTER TABLE would.
#pragma once

#include "pg/spi.h"
#include "tools/online/shape.h"
#include "tools/widening/conversion.h"

namespace snowflake
{

// Formulas, checks and index expressions are the owner's code, whoever widens or writes.
template <typename Work>
auto as_owner_of(Relation relation, Work work)
{
    const auto with_path = [&] {
        set_config_option("search_path", "pg_catalog, pg_temp", PGC_USERSET, PGC_S_SESSION,
                          GUC_ACTION_SAVE, true, 0, false);
        return work();
    };
    return as_role(relation->rd_rel->relowner, with_path, ForcedRls::applies);
}

// Its methods are for use within as_owner_of(). It lives in the memory context of its creation.
class WideRow
{
public:
    // `table` is the relation as users know it, and `target` has the wide columns.
    WideRow(Oid table, TupleDesc narrow, Relation target, int copied_columns, const List *checks);

    // The result lasts until the next call, and may point into `narrow`.
    TupleTableSlot *make(TupleTableSlot *narrow);

    // Raises an error unless the last result passes the checks.
    void check();

private:
    struct Column {
        bool is_copied;
        Conversion conversion;
        ExprState *formula;
    };

    Oid table_;
    TupleTableSlot *slot_;
    ExprContext *context_;
    Column *columns_;
    const List *checks_;
    List *conditions_ = NIL;
};

} // namespace snowflake
