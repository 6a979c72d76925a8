// Comparing a sequence with its limits, and with the highest key that its tables hold.
//
// A member of pg_monitor may not read those tables, and no query can give up a table's lock. So the
// key is read from the end of an index without SQL, and the caller learns only a verdict.

#include "bind/blockers.h"
#include "pg/function.h"
#include "sequence/keys/catalogs.h"
#include "sequence/keys/columns.h"
#include "sequence/keys/indexes.h"
#include "sequence/keys/limits.h"
#include "sequence/label.h"
#include "sequence/open_sequence.h"
#include "snowflake/layout_type.h"
#include "snowflake/rewind_page.h"
#include "snowflake/worker_id.h"

using namespace snowflake;

namespace
{

constexpr int most_index_entries = 1000;

constexpr std::chrono::hours day{24};

// keys.sql lists the names.
struct Verdict {
    const char *name = nullptr;
    const char *layout = nullptr;
};

bool is_monitor()
{
    return has_privs_of_role(GetUserId(), ROLE_PG_MONITOR);
}

bool may_read(Oid relid)
{
    bool is_missing = false;
    return is_monitor() ||
           (pg_class_aclcheck_ext(relid, GetUserId(), ACL_SELECT, &is_missing) == ACLCHECK_OK &&
            check_enable_rls(relid, InvalidOid, true) != RLS_ENABLED);
}

struct HighestKey {
    int64 key = 0;
    Oid table = InvalidOid; // until a positive key is found
    AttrNumber column = InvalidAttrNumber;
    bool is_hidden = false; // some table is not the caller's to read
    ColumnMap<bool> is_searched;

    // Also reads the table's partitions, and on request the columns that reference the column.
    void search(Oid relid, AttrNumber number, bool with_references)
    {
        check_stack_depth();
        CHECK_FOR_INTERRUPTS();
        if (std::exchange(is_searched.add(relid, number), true) && !with_references)
            return;
        if (!may_read(relid))
            is_hidden = true;
        else if (get_rel_relkind(relid) == RELKIND_RELATION)
            read(relid, number);
        foreach_ptr(const NextColumn, next, next_columns(relid, number)) {
            if (next->link == NextColumn::inherits ||
                (next->link == NextColumn::references && with_references))
                search(next->table, next->number, false);
        }
    }

private:
    void read(Oid relid, AttrNumber number)
    {
        Relation relation = open_if_free(relid);
        if (relation == nullptr)
            return;
        const std::optional<int64> found =
            read_index_end(relation, number, GetActiveSnapshot(), INT64_MAX, most_index_entries)
                .key;
        relation_close(relation, AccessShareLock);
        if (found > key) {
            key = *found;
            table = relid;
            column = number;
        }
    }
};

// Any large number decodes to some time. So a key counts as an ID only if that time is not ahead,
// and not in the first 16th of the layout's life so far, where a counter's values would lie too.
bool looks_like_id(int64 key, const Layout &layout)
{
    const int64 latest = layout.max_id_at(wall_time() + day);
    return key > latest / 16 && key <= latest && latest < layout.max_id();
}

// A sequence that has been set above the key is no sign of anything, so only the likely layouts
// count then.
Verdict judge_native(int64 key, const SequenceState &state, ArrayType *likely_layouts)
{
    Datum element = 0;
    bool is_null = false;
    for (ArrayIterator names = array_create_iterator(likely_layouts, 0, nullptr);
         array_iterate(names, &element, &is_null) && !is_null;) {
        if (const char *name = TextDatumGetCString(element);
            looks_like_id(key, layout_from_text(name)))
            return {"ids", name};
    }
    for (const Preset &preset : presets) {
        if ((key / 2 > state.last_value || &preset == presets.data()) &&
            looks_like_id(key, preset.layout))
            return {"ids", pstrdup(layout_name(preset.layout).data())};
    }
    return {};
}

// The generator hops over the time that was used before a rewind. A key that is more than a day
// ahead is no other server's ID, and matters only if this server would give that very number.
Verdict judge_snowflake(int64 key, const Layout &layout, UnixTime reach)
{
    if (key <= layout.max_id_at(reach) || key >= layout.max_id())
        return {};
    const IdFields fields = layout.decode(key);
    const UnixTime time = layout.start_of(fields.tick);
    if (read_rewind_page().first.used.holds(time, wall_time()))
        return {};
    if (time <= reach + day)
        return {"ahead"};
    return fields.worker == current_worker(layout).value_or(0) ? Verdict{"far ahead"} : Verdict{};
}

// Whether a sequence that counts up has yet to give the key. Servers that take turns by INCREMENT
// fill the gaps between each other's values.
bool will_give(const SequenceRules &rules, const SequenceState &state, int64 key)
{
    return rules.increment > 0 && key <= rules.max &&
           (key > state.last_value || (key == state.last_value && !state.is_called)) &&
           (static_cast<uint64>(key) - state.last_value) % rules.increment == 0;
}

// Calls visit(sequence) unless it is locked or gone. It keeps no lock.
template <typename Visit>
void look_at(Oid relid, Visit visit)
{
    Relation held = get_rel_relkind(relid) == RELKIND_SEQUENCE ? open_if_free(relid) : nullptr;
    if (held == nullptr)
        return;
    const OpenSequence sequence = OpenSequence::open_to_read(relid);
    visit(sequence);
    sequence.close();
    relation_close(held, AccessShareLock);
}

// These are copied, so that the sequence's lock is not held while its tables are read.
struct SequenceFacts {
    Oid relid;
    SequenceRules rules;
    int64 start;
    SequenceState state;
    bool is_sealed;
    Binding binding;
};

std::optional<SequenceFacts> read_if_free(Oid relid)
{
    std::optional<SequenceFacts> facts;
    look_at(relid, [&](const OpenSequence &sequence) {
        const SequenceState state = read_sequence(sequence.relation);
        facts = SequenceFacts{relid,
                              sequence.rules,
                              sequence.start,
                              state,
                              is_sealed(sequence, state),
                              binding_of(relid)};
    });
    return facts;
}

HighestKey find_highest_key(const SequenceFacts &sequence)
{
    HighestKey highest;
    highest.is_hidden = !may_read(sequence.relid);
    foreach_ptr(const FedColumn, column, fed_columns(sequence.relid)) {
        if (gets_plain_values(*column, sequence.relid))
            highest.search(column->table, column->number, sequence.binding.kind == Binding::none);
    }
    return highest;
}

Verdict judge(const SequenceFacts &sequence, const HighestKey &highest, ArrayType *likely_layouts,
              UnixTime reach)
{
    if (highest.is_hidden)
        return {"hidden"};
    if (sequence.binding.kind == Binding::snowflake)
        return sequence.is_sealed ? judge_snowflake(highest.key, sequence.binding.layout, reach)
                                  : Verdict{"unsealed"};
    if (sequence.binding.kind == Binding::segment || has_segment_default(sequence.relid))
        return OidIsValid(highest.table) && will_give(sequence.rules, sequence.state, highest.key)
                   ? Verdict{"behind"}
                   : Verdict{};
    return highest.key / 2 > sequence.start
               ? judge_native(highest.key, sequence.state, likely_layouts)
               : Verdict{};
}

} // namespace

SQL_FUNCTION(limit_ahead)
{
    int64 position = 0;
    int64 limit = 0;
    bool has_limit = false;
    look_at(PG_GETARG_OID(0), [&](const OpenSequence &sequence) {
        if (!may_read(sequence.relid()) || binding_of(sequence.relid()).kind == Binding::snowflake)
            return;
        position = read_sequence(sequence.relation).last_value;
        limit = nearest_limit(sequence, position);
        has_limit =
            limit != (sequence.rules.increment > 0 ? sequence.rules.max : sequence.rules.min);
    });
    return Row{}
        .add(Int64GetDatum(position), has_limit)
        .add(Int64GetDatum(limit), has_limit)
        .to_datum(fcinfo);
}

SQL_FUNCTION(definition_blockers)
{
    Blockers blockers;
    look_at(PG_GETARG_OID(0), [&](const OpenSequence &sequence) {
        add_definition_blockers(sequence, layout_from_text(TextDatumGetCString(PG_GETARG_DATUM(1))),
                                blockers);
    });
    if (!blockers.has_any())
        PG_RETURN_NULL();
    PG_RETURN_TEXT_P(cstring_to_text(blockers.text()));
}

SQL_FUNCTION(compare_with_keys)
{
    const std::optional<SequenceFacts> sequence = read_if_free(PG_GETARG_OID(0));
    if (!sequence)
        PG_RETURN_NULL();
    const HighestKey highest = find_highest_key(*sequence);
    const Verdict verdict =
        judge(*sequence, highest, PG_GETARG_ARRAYTYPE_P(1), to_unix_time(PG_GETARG_TIMESTAMPTZ(2)));

    const bool has_column =
        verdict.name != nullptr && !highest.is_hidden && OidIsValid(highest.table);
    return Row{}
        .add_text(verdict.name)
        .add(ObjectIdGetDatum(highest.table), has_column)
        .add_text(has_column ? get_attname(highest.table, highest.column, true) : nullptr)
        .add_text(verdict.layout)
        .to_datum(fcinfo);
}
