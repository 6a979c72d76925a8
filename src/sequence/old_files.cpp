#include "sequence/old_files.h"

#include "sequence/durability.h"

namespace snowflake
{
namespace
{

struct Unsealing {
    Layout layout;
    void (*pass)(const Layout &, int64); // null if there was none
};

struct OldFile {
    decltype(RelationData::rd_locator) locator;
    SequenceRules rules;
    Unsealing unsealing;
    std::optional<int64> raised_to;

    bool rises() const { return rules.increment > 0; }
    bool is_beyond(int64 value, int64 other) const
    {
        return rises() ? value > other : value < other;
    }
};

// What is known of a file that this transaction has made.
struct NewFile {
    Oid number;
    enum { unknown, rewrite, restart } cause;
    Unsealing unsealing;
    bool has_looked;
    List *old_files;
    uint64 draws;
};

NewFile &new_file(Oid number)
{
    static HTAB *files;
    static LocalTransactionId made_in;
    if (made_in != local_transaction_id()) {
        HASHCTL options{};
        options.keysize = sizeof(Oid);
        options.entrysize = sizeof(NewFile);
        options.hcxt = TopTransactionContext;
        files =
            hash_create("new sequence files", 8, &options, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
        made_in = local_transaction_id();
    }
    bool is_known = false;
    auto *file = static_cast<NewFile *>(hash_search(files, &number, HASH_ENTER, &is_known));
    if (!is_known)
        *file = {number, NewFile::unknown, {}, false, NIL, 0};
    return *file;
}

NewFile &present_file(Oid relid)
{
    return new_file(GetSysCacheOid1(RELOID, Anum_pg_class_relfilenode, ObjectIdGetDatum(relid)));
}

// A version of the sequence's row in pg_class or pg_sequence.
struct Version {
    int64 command; // that made it, or -1 if an earlier transaction did
    TransactionId transaction;
    HeapTuple row;

    template <typename Form>
    const Form &as() const
    {
        return *reinterpret_cast<Form *>(GETSTRUCT(row));
    }
};

// The versions that this transaction has made or replaced, and has not rolled back, newest first.
// They cannot be pruned while it runs. Both catalogs have the sequence's OID in their first column.
List *versions_in(Oid catalog_id, Oid index, Oid relid)
{
    ScanKeyData key;
    ScanKeyInit(&key, 1, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(relid));
    Relation catalog = table_open(catalog_id, AccessShareLock);
    SysScanDesc scan = systable_beginscan(catalog, index, true, SnapshotAny, 1, &key);
    List *versions = NIL;
    while (HeapTuple row = systable_getnext(scan)) {
        HeapTupleHeader header = row->t_data;
        const TransactionId maker = HeapTupleHeaderGetXmin(header);
        const bool is_ours = TransactionIdIsCurrentTransactionId(maker);
        if (is_ours || TransactionIdIsCurrentTransactionId(HeapTupleHeaderGetUpdateXid(header)))
            versions = lappend(versions, new (palloc(sizeof(Version))) Version{
                                             is_ours ? int64{HeapTupleHeaderGetCmin(header)} : -1,
                                             maker, heap_copytuple(row)});
    }
    systable_endscan(scan);
    table_close(catalog, AccessShareLock);

    list_sort(versions, [](const ListCell *a, const ListCell *b) {
        const int64 left = static_cast<Version *>(lfirst(a))->command;
        const int64 right = static_cast<Version *>(lfirst(b))->command;
        return (left < right) - (left > right);
    });
    return versions;
}

// Walks back through the sequence's files, as far as its last restart.
List *find_old_files(const OpenSequence &sequence)
{
    const List *classes = versions_in(RelationRelationId, ClassOidIndexId, sequence.relid());
    const List *definitions =
        versions_in(SequenceRelationId, SequenceRelidIndexId, sequence.relid());
    const auto at = [](const List *versions, int index) -> const Version & {
        return *static_cast<Version *>(list_nth(versions, index));
    };

    List *files = NIL;
    int definition = 0;
    Unsealing unsealing{};
    for (int index = 1; index < list_length(classes); ++index) {
        const Version &newer = at(classes, index - 1);
        const Version &older = at(classes, index);
        const auto &made = newer.as<FormData_pg_class>();
        const auto &old = older.as<FormData_pg_class>();

        // ALTER SEQUENCE writes the definition in the command after the one that makes the file.
        bool is_altered = false;
        for (; definition < list_length(definitions) &&
               at(definitions, definition).command > newer.command;
             ++definition)
            is_altered = at(definitions, definition).command == newer.command + 1;

        if (made.relfilenode != old.relfilenode) {
            // TRUNCATE fires no event trigger, and is the only command that leaves no other trace.
            const NewFile &file = new_file(made.relfilenode);
            if (file.cause == NewFile::restart || (file.cause == NewFile::unknown && !is_altered &&
                                                   made.relpersistence == old.relpersistence))
                break;
            if (file.unsealing.pass != nullptr)
                unsealing = file.unsealing;
        }

        OldFile file{sequence.relation->rd_locator, sequence.rules, unsealing, std::nullopt};
        bool cycles = sequence.cycles;
        if (definition < list_length(definitions)) {
            const auto &row = at(definitions, definition).as<FormData_pg_sequence>();
            file.rules = {row.seqincrement, row.seqmin, row.seqmax};
            cycles = row.seqcycle;
        }
        // No rollback stops between two commands of one subtransaction.
        if (older.transaction == newer.transaction || old.relfilenode == file.locator.relNumber ||
            old.relpersistence != RELPERSISTENCE_PERMANENT || cycles)
            continue;
        file.locator.relNumber = old.relfilenode;
        files = lappend(files,
                        new (MemoryContextAlloc(TopTransactionContext, sizeof file)) OldFile(file));
    }
    return files;
}

// Null if there is no old file.
NewFile *file_with_history(const OpenSequence &sequence)
{
    if (sequence.relation->rd_firstRelfilelocatorSubid == InvalidSubTransactionId)
        return nullptr;
    NewFile &file = new_file(sequence.relation->rd_locator.relNumber);
    if (!file.has_looked) {
        const List *found = find_old_files(sequence);
        MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);
        file.old_files = list_copy(found);
        MemoryContextSwitchTo(caller);
        file.has_looked = true;
    }
    return file.old_files != NIL ? &file : nullptr;
}

// Calls use(page, state) with the old file's page locked for writing. The relation cache knows only
// the present file, so this opens the old one as recovery would.
template <typename Use>
void with_page(const OpenSequence &sequence, const OldFile &file, Use use)
{
    Relation relation = CreateFakeRelcacheEntry(file.locator);
    relation->rd_lockInfo = sequence.relation->rd_lockInfo;
    PG_TRY();
    {
        SequencePage page(relation);
        use(page, page.lock_to_write());
        page.release();
    }
    PG_FINALLY();
    {
        FreeFakeRelcacheEntry(relation);
    }
    PG_END_TRY();
}

uint64 distance(int64 a, int64 b)
{
    return static_cast<uint64>(std::max(a, b)) - static_cast<uint64>(std::min(a, b));
}

uint64 stride(const SequenceRules &rules)
{
    return rules.increment == parked_increment ? 1 : distance(rules.increment, 0);
}

int64 moved(const OldFile &file, int64 from, uint64 by)
{
    return static_cast<int64>(static_cast<uint64>(from) + (file.rises() ? by : -by));
}

// Raises the file past `value`, which lies within its limits, and by up to `headroom` more.
Raised raise(const OpenSequence &sequence, OldFile &file, int64 value, uint64 headroom,
             std::optional<int64> end)
{
    if (file.raised_to && !file.is_beyond(value, *file.raised_to))
        return {};
    const int64 limit = file.rises() ? file.rules.max : file.rules.min;
    const uint64 room = std::min(distance(value, limit), distance(value, end.value_or(limit)));
    const int64 target = moved(file, value, std::min(headroom, room / 64));

    XLogRecPtr lsn = InvalidXLogRecPtr;
    bool is_sealed = false;
    with_page(sequence, file, [&](SequencePage &page, const SequenceState &state) {
        const bool is_parked = file.rules.increment == parked_increment;
        is_sealed = state.is_called && state.last_value == file.rules.max;
        page.set_mark(state.mark);
        // The value may come from a count that this transaction has gone back to.
        if (auto bookmark = page.bookmark();
            bookmark && file.rises() && bookmark->is_count(target)) {
            bookmark->pass(target, is_parked ? 1 : file.rules.increment);
            page.set_bookmark(*bookmark);
        }
        if (!file.is_beyond(state.last_value, target)) {
            // Whole steps keep the sequence's values apart from those of one with another offset.
            const uint64 step = stride(file.rules);
            const uint64 steps = distance(state.last_value, target) / step;
            lsn = page.write(moved(file, state.last_value, steps * step)).lsn;
        } else if (state.is_called) {
            // The shared cache may hold values below the page's. Any write makes it drop them.
            lsn = page.write(state.last_value, is_parked ? state.log_count : 0).lsn;
        }
    });
    await_durable(lsn);
    if (is_sealed && file.unsealing.pass != nullptr)
        file.unsealing.pass(file.unsealing.layout, target);
    file.raised_to = target;
    return {lsn, target};
}

// The headroom grows with the draws, so that a long migration flushes seldom and a short one that
// is rolled back leaves a small gap.
uint64 next_headroom(NewFile &file, uint64 step)
{
    const uint64 steps = std::max<uint64>(++file.draws / 8, 32);
    return std::min(steps, UINT64_MAX / step) * step;
}

} // namespace

Raised raise_old_files(const OpenSequence &sequence, int64 first, int64 last,
                       std::optional<int64> end)
{
    NewFile *file = file_with_history(sequence);
    Raised latest;
    if (file == nullptr)
        return latest;
    const uint64 headroom = next_headroom(*file, stride(sequence.rules));
    foreach_ptr(OldFile, old, file->old_files) {
        // A file cannot give a value beyond its limits, and must not be used up for one.
        const int64 low = std::max(std::min(first, last), old->rules.min);
        const int64 high = std::min(std::max(first, last), old->rules.max);
        if (low > high)
            continue;
        if (const Raised raised = raise(sequence, *old, old->rises() ? high : low, headroom, end);
            raised.lsn > latest.lsn)
            latest = raised;
    }
    return latest;
}

bool raise_old_files_near(const OpenSequence &sequence, int64 id)
{
    NewFile *file = file_with_history(sequence);
    if (file == nullptr)
        return false;
    // IDs rise with the clock. A step of this share is about a millisecond.
    const uint64 headroom = next_headroom(*file, (id >> 38) + 1);
    bool has_any = false;
    foreach_ptr(OldFile, old, file->old_files) {
        bool is_near = false;
        with_page(sequence, *old, [&](SequencePage &, const SequenceState &state) {
            is_near = old->rises() && state.last_value >= id / 2 &&
                      std::max(state.last_value, id) < old->rules.max;
        });
        if (is_near)
            raise(sequence, *old, id, headroom, std::nullopt);
        has_any |= is_near;
    }
    return has_any;
}

bool has_old_files(const OpenSequence &sequence)
{
    return file_with_history(sequence) != nullptr;
}

void note_restart(Oid relid)
{
    present_file(relid).cause = NewFile::restart;
}

void note_rewrite(Oid relid)
{
    if (NewFile &file = present_file(relid); file.cause == NewFile::unknown)
        file.cause = NewFile::rewrite;
}

void note_unsealing(Oid relid, const Layout &layout, void (*pass)(const Layout &, int64))
{
    present_file(relid).unsealing = {layout, pass};
}

} // namespace snowflake
