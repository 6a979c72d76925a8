// The narrowest column that a key's values reach.
//
// Many keys can reach the same columns, as the partitions of a table do that another partitioned
// table references. So a call keeps its results for the rest of the query.

#include "pg/function.h"
#include "pg/spi.h"
#include "sequence/keys/catalogs.h"
#include "sequence/keys/columns.h"
#include "sequence/keys/values.h"

namespace snowflake
{
namespace
{

constexpr uint64 no_limit = UINT64_MAX;

struct Width {
    const char *label; // null until the column has been read
    uint64 highest;
    List *next; // the Widths that get its values, only during the call that reads it
    const Width *narrowest;

    bool is_before(const Width &other) const
    {
        return highest != other.highest ? highest < other.highest : strcmp(label, other.label) < 0;
    }

    // Returns whether that has changed anything.
    bool learn_from_next()
    {
        const Width *before = narrowest;
        foreach_ptr(const Width, other, next) {
            if (other->narrowest->is_before(*narrowest))
                narrowest = other->narrowest;
        }
        return narrowest != before;
    }
};

class Widths
{
public:
    const Width &of(Oid table, AttrNumber number)
    {
        NextColumn first{table, number, NextColumn::inherits};
        List *places = NIL;
        List *added = NIL;
        const auto reach = [&](NextColumn *place) {
            Width &width = widths_.add(place->table, place->number);
            if (width.label == nullptr) {
                read(width, *place);
                places = lappend(places, place);
                added = lappend(added, &width);
            }
            return &width;
        };

        const Width *start = reach(&first);
        for (int index = 0; index < list_length(added); ++index) {
            CHECK_FOR_INTERRUPTS();
            const auto *place = static_cast<NextColumn *>(list_nth(places, index));
            auto *width = static_cast<Width *>(list_nth(added, index));
            foreach_ptr(NextColumn, next, next_columns(place->table, place->number))
                width->next = lappend(width->next, reach(next));
        }

        // Going backwards, one pass settles a tree. Foreign keys can also meet, and form cycles.
        for (bool has_changed = true; std::exchange(has_changed, false);) {
            for (int index = list_length(added); index-- > 0;)
                has_changed |= static_cast<Width *>(list_nth(added, index))->learn_from_next();
        }
        return *start;
    }

private:
    // A column that has been dropped meanwhile sets no limit.
    void read(Width &width, const NextColumn &place) const
    {
        width = {"", no_limit, NIL, &width};
        HeapTuple row = SearchSysCacheCopyAttNum(place.table, place.number);
        if (row == nullptr)
            return;
        const auto *column = reinterpret_cast<Form_pg_attribute>(GETSTRUCT(row));
        width.label =
            MemoryContextStrdup(memory_, psprintf("%s.%s", shown_name(place.table),
                                                  quote_identifier(NameStr(column->attname))));
        const Real limit = type_limit(column->atttypid, column->atttypmod);
        width.highest = limit < no_limit ? static_cast<uint64>(limit) : no_limit;
    }

    MemoryContext memory_ = CurrentMemoryContext;
    ColumnMap<Width> widths_;
};

// Null if there is no such column, or no type sets a limit. Among equals, the column itself wins.
const Width *narrowest_column(FmgrInfo &call, Oid table, const char *column)
{
    if (call.fn_extra == nullptr) {
        MemoryContext caller = MemoryContextSwitchTo(call.fn_mcxt);
        call.fn_extra = new (palloc(sizeof(Widths))) Widths;
        MemoryContextSwitchTo(caller);
    }

    const AttrNumber number = get_attnum(table, column);
    if (number == InvalidAttrNumber)
        return nullptr;
    const Width &own = static_cast<Widths *>(call.fn_extra)->of(table, number);
    const Width &narrowest = own.narrowest->highest < own.highest ? *own.narrowest : own;
    return narrowest.highest != no_limit ? &narrowest : nullptr;
}

} // namespace

SQL_FUNCTION(narrowest_column)
{
    begin_table(fcinfo);
    if (const Width *found =
            narrowest_column(*fcinfo->flinfo, PG_GETARG_OID(0), NameStr(*PG_GETARG_NAME(1)))) {
        const char *digits = psprintf(UINT64_FORMAT, found->highest);
        Row{}
            .add_text(found->label)
            .add(DirectFunctionCall3(numeric_in, CStringGetDatum(digits), 0, Int32GetDatum(-1)))
            .append_to_table(fcinfo);
    }
    return 0;
}

} // namespace snowflake
