// snowflake_bind_all(), which checks every key of the database, and then binds one at a time.
//
// A database can have more keys than the lock table has room for. So the checks keep no lock, and
// each binding commits, which also lets the application go on with that table.

#include "bind/bind.h"
#include "bind/replacements.h"
#include "bind/rule.h"
#include "pg/catalog.h"
#include "pg/spi.h"
#include "pg/transaction.h"
#include "sequence/altering.h"
#include "sequence/page.h"
#include "snowflake/generator.h"
#include "snowflake/layout_type.h"

namespace snowflake
{
namespace
{

constexpr int most_names = 10;

// Calls visit(relid) for each relation, and frees what it has allocated after each.
template <typename Visit>
void for_each_in_scratch(const List *relations, Visit visit)
{
    MemoryContext scratch =
        AllocSetContextCreate(CurrentMemoryContext, "one key", ALLOCSET_SMALL_SIZES);
    MemoryContext caller = MemoryContextSwitchTo(scratch);
    foreach_oid(relid, relations) {
        CHECK_FOR_INTERRUPTS();
        visit(relid);
        MemoryContextReset(scratch);
    }
    MemoryContextSwitchTo(caller);
    MemoryContextDelete(scratch);
}

const char *some_names(const List *relations)
{
    StringInfo names = makeStringInfo();
    for (int index = 0; index < std::min(list_length(relations), most_names); ++index)
        appendStringInfo(names, "%s%s", index > 0 ? ", " : "",
                         shown_name(list_nth_oid(relations, index)));
    if (list_length(relations) > most_names)
        appendStringInfo(names, " and %d more", list_length(relations) - most_names);
    return names->data;
}

// The sequences of the bigint primary keys, by what becomes of them.
struct Sequences {
    List *to_bind = NIL; // native ones, and local segments
    List *bound_already = NIL;
    List *of_other_layouts = NIL;
    List *attached = NIL;
    List *kept_native = NIL;
};

Sequences find_sequences(const Binding &wanted)
{
    Sequences found;
    foreach_ptr(NullableDatum, row,
                select_rows("SELECT snowflake_internal.primary_key_sequences()")) {
        const Oid relid = DatumGetObjectId(row[0].value);
        const Binding binding = binding_of(relid);
        List *&list = binding == wanted                    ? found.bound_already
                      : binding.kind == Binding::snowflake ? found.of_other_layouts
                      : is_set_up_for_stores(relid)        ? found.attached
                                                           : found.to_bind;
        list = lappend_oid(list, relid);
    }
    return found;
}

// What is wrong with the sequences themselves. Those with the same fault share a line, so that a
// common fault does not crowd out the others.
class Faults
{
public:
    void add(Oid relid, const char *reason)
    {
        MemoryContext caller = MemoryContextSwitchTo(memory_);
        Fault *end = faults_.data() + count_;
        Fault *fault = std::find_if(faults_.data(), end, [reason](const Fault &known) {
            return strcmp(known.reason, reason) == 0;
        });
        if (fault == end && count_ < faults_.size())
            faults_[count_++].reason = pstrdup(reason);
        List *&sequences = fault < faults_.data() + count_ ? fault->sequences : others_;
        sequences = lappend_oid(sequences, relid);
        MemoryContextSwitchTo(caller);
    }

    bool has_any() const { return count_ > 0; }

    void describe(StringInfo text) const
    {
        for (size_t index = 0; index < count_; ++index)
            appendStringInfo(text, "%sSequence %s: %s", index > 0 ? "\n" : "",
                             some_names(faults_[index].sequences), faults_[index].reason);
        if (others_ != NIL)
            appendStringInfo(text, "\nThe next call will give the reasons for %s.",
                             some_names(others_));
    }

private:
    struct Fault {
        const char *reason;
        List *sequences;
    };

    MemoryContext memory_ = CurrentMemoryContext;
    std::array<Fault, 20> faults_{};
    size_t count_ = 0;
    List *others_ = NIL;
};

void check_sequence(Oid relid, const Layout &layout, Faults &faults)
{
    const Oid owner = relation_owner(relid);
    if (!OidIsValid(owner)) // dropped meanwhile
        return;
    if (!has_privs_of_role(GetUserId(), owner))
        faults.add(relid, psprintf("It belongs to role %s. Have that role call snowflake_bind() "
                                   "for it first, or have a superuser make this call.",
                                   quote_identifier(GetUserNameFromId(owner, false))));
    else if (const Blockers blockers = own_blockers(relid, layout); blockers.has_any())
        faults.add(relid, blockers.text());
}

const char *findings_of(const List *sequences, const Layout &layout)
{
    StringInfo oids = makeStringInfo();
    foreach_oid(relid, sequences)
        appendStringInfo(oids, "%s%u", oids->len > 0 ? "," : "", relid);
    return psprintf("snowflake_internal.key_findings('{%s}', %s)", oids->data,
                    quote_literal_cstr(layout_name(layout).data()));
}

// The sequences that their owners have unbound and that have a blocker, which the call leaves out.
// One without a blocker is bound, so that a user can undo the bindings and make them again.
List *find_kept_native(const List *sequences, const Layout &layout, bool is_forced)
{
    List *kept = NIL;
    List *marked = NIL;
    foreach_oid(relid, sequences) {
        if (!is_marked_as_unbound(relid))
            continue;
        Faults faults;
        for_each_in_scratch(lappend_oid(NIL, relid),
                            [&](Oid) { check_sequence(relid, layout, faults); });
        List *&list = faults.has_any() ? kept : marked;
        list = lappend_oid(list, relid);
    }
    if (marked == NIL)
        return kept;
    foreach_ptr(NullableDatum, row,
                select_rows(psprintf(
                    "SELECT DISTINCT seq FROM %s WHERE seq IS NOT NULL AND %s ORDER BY seq",
                    findings_of(marked, layout), is_forced ? "is_certain" : "true")))
        kept = lappend_oid(kept, DatumGetObjectId(row[0].value));
    return kept;
}

// An example of each remedy comes first, since the error shows only so many.
Blockers column_blockers(const List *sequences, const Layout &layout, bool is_forced)
{
    const char *query = psprintf(R"(
        SELECT problem || ' ' || remedy, is_certain FROM %s
        GROUP BY problem, remedy, is_certain
        ORDER BY row_number() OVER (PARTITION BY remedy ORDER BY problem COLLATE "C"),
            problem COLLATE "C")",
                                 findings_of(sequences, layout));

    Blockers blockers;
    foreach_ptr(NullableDatum, row, select_rows(query)) {
        if (DatumGetBool(row[1].value))
            blockers.add(TextDatumGetCString(row[0].value));
        else if (!is_forced)
            blockers.add_guess(TextDatumGetCString(row[0].value));
    }
    return blockers;
}

void check(const List *sequences, const Layout &layout, bool is_forced)
{
    if (sequences == NIL)
        return;
    Faults faults;
    for_each_in_scratch(sequences, [&](Oid relid) { check_sequence(relid, layout, faults); });
    const Blockers blockers = column_blockers(sequences, layout, is_forced);
    if (!faults.has_any() && !blockers.has_any())
        return;

    StringInfo detail = makeStringInfo();
    faults.describe(detail);
    if (blockers.has_any())
        appendStringInfo(detail, "%s%s", faults.has_any() ? "\n" : "", blockers.text());
    ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
            errmsg("cannot bind the keys of database \"%s\"", get_database_name(MyDatabaseId)),
            errdetail("%s", detail->data),
            errhint("Nothing has changed. %s To leave a key native, first call snowflake_unbind() "
                    "for its sequence.",
                    !faults.has_any() && blockers.are_all_guesses()
                        ? "These are guesses. Mend those that are right, and repeat the call with "
                          "force => true."
                        : "Remove each of these blockers, and try again."));
}

// The rule commits with the first key, so that it covers the tables that are created during the
// rest of the call, and a call that cannot get its first lock changes nothing.
int bind_each(const List *sequences, const Binding &wanted, bool commits)
{
    int count = 0;
    for_each_in_scratch(sequences, [&](Oid relid) {
        if (get_rel_relkind(relid) != RELKIND_SEQUENCE) // dropped meanwhile
            return;
        PushActiveSnapshot(GetTransactionSnapshot());
        require_sequence_owner(relid, "snowflake_bind_all()");
        set_binding(relid, wanted, Origin::force);
        if (++count == 1)
            set_database_rule(wanted);
        PopActiveSnapshot();
        if (commits)
            SPI_commit_and_chain();
    });
    if (count == 0)
        set_database_rule(wanted);
    return count;
}

void report_left(const List *relations, int level, const char *what, const char *hint)
{
    if (relations != NIL)
        ereport(level, errmsg("%s: %s", what, some_names(relations)), errhint("%s", hint));
}

void report(int count, const Sequences &sequences, const Layout &layout)
{
    ereport(NOTICE,
            errmsg_plural("bound %d key to layout \"%s\", which is now the rule for new keys",
                          "bound %d keys to layout \"%s\", which is now the rule for new keys",
                          count, count, layout_name(layout).data()),
            sequences.bound_already != NIL
                ? errdetail_plural("%d key was bound already.", "%d keys were bound already.",
                                   list_length(sequences.bound_already),
                                   list_length(sequences.bound_already))
                : 0);

    List *narrow = NIL;
    List *adopted = NIL;
    foreach_ptr(NullableDatum, row, select_rows("SELECT * FROM snowflake_internal.keys_left()")) {
        List *&list = DatumGetBool(row[1].value) ? adopted : narrow;
        list = lappend_oid(list, DatumGetObjectId(row[0].value));
    }
    report_left(narrow, NOTICE, "left the keys that are narrower than bigint",
                psprintf("To bind them too, run SELECT %s.snowflake_widen(), which locks and "
                         "rewrites their tables, and repeat this call.",
                         quote_identifier(get_namespace_name(install_schema()))));
    report_left(adopted, NOTICE, "left the keys whose defaults call pg_snowflake",
                "To bind one, put nextval() in its default, and call snowflake_bind() in the same "
                "transaction.");
    report_left(sequences.attached, NOTICE, "left the sequences that are attached to stores",
                "To bind one to Snowflake IDs, call segment_detach(), and repeat this call.");
    report_left(sequences.kept_native, NOTICE, "left the unbound sequences that have blockers",
                "snowflake_bind() gives the blockers of one.");
    report_left(sequences.of_other_layouts, WARNING,
                "left the sequences that are bound to another layout",
                "snowflake_bind() changes the layout to one whose IDs are higher.");
}

void bind_all(const Binding &wanted, bool is_forced, bool commits)
{
    require_writable("snowflake_bind_all()");
    if (!object_ownercheck(DatabaseRelationId, MyDatabaseId, GetUserId()))
        ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
                errmsg("must be owner of database %s", get_database_name(MyDatabaseId)),
                errdetail("snowflake_bind_all() sets the database's rule for new keys."),
                errhint("To bind a sequence of your own, call snowflake_bind()."));
    require_served_database();
    refuse_shard_field(wanted.layout);
    require_usable_layout(wanted.layout);

    SPI_connect_ext(commits ? SPI_OPT_NONATOMIC : 0);
    Sequences sequences = find_sequences(wanted);
    sequences.kept_native = find_kept_native(sequences.to_bind, wanted.layout, is_forced);
    sequences.to_bind = list_difference_oid(sequences.to_bind, sequences.kept_native);
    check(sequences.to_bind, wanted.layout, is_forced);
    const int count = bind_each(sequences.to_bind, wanted, commits);
    report(count, sequences, wanted.layout);
    SPI_finish();
}

} // namespace

SQL_FUNCTION(bind_all)
{
    const Binding wanted{Binding::snowflake, layout_argument(fcinfo, 0)};
    const bool is_forced = DatumGetBool(required_argument(fcinfo, 1, "force"));
    bind_all(wanted, is_forced, may_commit(fcinfo));
    PG_RETURN_VOID();
}

} // namespace snowflake
