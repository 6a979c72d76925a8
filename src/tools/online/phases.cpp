#include "tools/online/phases.h"

#include "pg/clock.h"
#include "pg/spi.h"
#include "pg/wait.h"
#include "tools/online/files.h"
#include "tools/online/locks.h"
#include "tools/online/room.h"
#include "tools/online/transfer.h"

namespace snowflake
{
namespace
{

constexpr Millis least_time_between_notices{5000};
constexpr int most_restarts = 10;

void refuse_large_obstacles(const List *targets)
{
    StringInfo detail = makeStringInfo();
    int64 bytes = 0;
    foreach_ptr(Target, target, targets) {
        if (target->obstacle == nullptr)
            continue;
        bytes += total_size_of(target->relid);
        appendStringInfo(detail, "%s can have no wide copy, because %s.\n",
                         shown_name(target->relid), target->obstacle);
    }
    if (bytes >= most_bytes_under_lock)
        ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
                errmsg("cannot widen the keys online"),
                errdetail("%sThat leaves %s to rewrite under the locks, and the limit is %s.",
                          detail->data, pretty_size(bytes), pretty_size(most_bytes_under_lock)),
                errhint("Drop what is in the way and make it again afterwards, or call "
                        "snowflake_widen()."));
}

// Writers keep a copy's indexes current, so it gets no other once they write through.
bool will_do(const Copy &copy, Relation source, const Target &target)
{
    if (!target.has_copy() || !is_intact(copy, source))
        return false;
    return copy.is_written_through()
               ? fits(copy, *target.shape)
               : strcmp(shape_of(copy)->signature, target.shape->signature) == 0;
}

// Returns whether the target has a copy that it can go on with.
bool resume(Target &target)
{
    std::optional<Copy> copy = find_copy(target.relid);
    if (!copy)
        return false;
    Relation source = table_open(target.relid, NoLock);
    const bool is_kept = will_do(*copy, source, target);
    copy->state.form = form_of(source);
    table_close(source, NoLock);
    if (!is_kept) {
        if (++target.restarts > most_restarts)
            ereport(
                ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
                errmsg("%s changes too often to be copied", shown_name(target.relid)),
                errhint("Pause whatever refreshes, truncates or alters it, and repeat the call."));
        ereport(NOTICE, errmsg("%s has changed, so its copy is dropped", shown_name(target.relid)));
        drop_relation(copy->rows);
        return false;
    }
    copy->state.phase = std::min(copy->state.phase, Phase::catching_up);
    store_state(*copy);
    attach_copy(*copy);
    target.state = copy->state;
    return true;
}

template <typename Visit>
void for_each_live(const List *targets, Visit visit)
{
    foreach_ptr(Target, target, targets)
        if (target->has_copy() && !target->is_stale)
            visit(*target);
}

// Calls work(copy, source) in a transaction of its own, unless the target turns out to be stale.
template <typename Work>
void with_copy(Target &target, Work work)
{
    in_snapshot(target.relid, AccessShareLock, [&] {
        Relation source = try_table_open(target.relid, NoLock);
        std::optional<Copy> copy = source != nullptr ? find_copy(target.relid) : std::nullopt;
        target.is_stale = !copy || copy->state.form != form_of(source) || !is_intact(*copy, source);
        if (!target.is_stale) {
            work(*copy, source);
            target.state = copy->state;
        }
        if (source != nullptr)
            table_close(source, NoLock);
    });
}

std::pair<int64, int64> rows_done_and_total(const List *targets)
{
    std::pair<int64, int64> rows;
    for_each_live(targets, [&](const Target &target) {
        rows.first += target.state.rows_done;
        rows.second += target.state.rows_total;
    });
    return rows;
}

void report(const List *targets, Phase phase)
{
    in_snapshot([&] {
        const auto [done, total] = rows_done_and_total(targets);
        int64 backlog = 0;
        for_each_live(targets, [&](const Target &target) {
            backlog += backlog_of(target.relid).value_or(0);
        });
        ereport(NOTICE, errmsg("%s: %lld of %lld rows done, backlog %lld", phase_name(phase),
                               static_cast<long long>(done), static_cast<long long>(total),
                               static_cast<long long>(backlog)));
    });
}

void enter(const List *targets, Phase phase)
{
    for_each_live(targets, [&](Target &target) {
        with_copy(target, [&](Copy &copy, Relation) {
            copy.state.phase = phase;
            store_state(copy);
        });
    });
    report(targets, phase);
}

// A notice counts the backlog, so there is at most one for each twentieth of the rows.
void copy_rows(const List *targets, std::optional<int> rows_per_second)
{
    const int64 rows_between_notices = rows_done_and_total(targets).second / 20;
    std::optional<int64> batch_rows;
    if (rows_per_second)
        batch_rows = *rows_per_second / 5;
    int64 unreported = 0;
    Uptime reported_at = uptime();

    for_each_live(targets, [&](Target &target) {
        while (!target.is_stale && target.state.phase == Phase::copying) {
            const Uptime start = uptime();
            const int64 before = target.state.rows_done;
            with_copy(target, [&](Copy &copy, Relation source) {
                copy_blocks(copy, source, target.shape->checks, batch_rows);
                store_state(copy);
            });
            const int64 rows = target.state.rows_done - before;
            if (rows_per_second)
                sleep_until(start + Millis{rows * 1000 / *rows_per_second}, WaitFor::widening);

            unreported += rows;
            if (unreported > rows_between_notices &&
                elapsed_since(reported_at) >= least_time_between_notices) {
                report(targets, Phase::copying);
                unreported = 0;
                reported_at = uptime();
            }
        }
    });
}

// Drops the indexes that are unfinished or no longer wanted, and makes the next that is missing.
Oid add_next_index(const Copy &copy, const Shape &shape)
{
    List *missing = list_copy(shape.indexes);
    const List *present = shape_of(copy)->indexes;
    foreach_ptr(IndexShape, index, present) {
        IndexShape *wanted = index_like(missing, *index);
        if (wanted != nullptr && get_index_isvalid(index->index))
            missing = list_delete_ptr(missing, wanted);
        else
            drop_relation(index->index);
    }
    return missing != NIL ? create_index(copy.rows, *static_cast<IndexShape *>(linitial(missing)))
                          : InvalidOid;
}

// Nothing writes to the copy meanwhile, so one scan finds all its rows. The source is not locked,
// since DDL there would wait for the build, and the application for the DDL.
//
// Dropping a partition locks its whole table, and must not wait for a build then. So it leaves the
// copy behind, for the end of the call to remove.
void build_indexes(Target &target)
{
    for (;;) {
        Copy copy{};
        with_copy(target, [&](const Copy &found, Relation) { attach_copy(copy = found); });
        if (target.is_stale || target.state.phase != Phase::indexing)
            return;

        Oid index = InvalidOid;
        in_snapshot(copy.rows, ShareUpdateExclusiveLock, [&] {
            if (get_rel_name(copy.rows) != nullptr)
                index = add_next_index(copy, *target.shape);
            if (OidIsValid(index) && target.shape->form.relispartition)
                detach_copy(copy);
        });
        if (!OidIsValid(index))
            return;
        in_snapshot(copy.rows, ShareUpdateExclusiveLock, [&] {
            if (get_rel_name(index) == nullptr)
                return;
            index_concurrently_build(copy.rows, index);
            CommandCounterIncrement();
            index_set_state_flags(index, INDEX_CREATE_SET_VALID);
        });
    }
}

// Returns the number of changes.
int64 replay_logs(const List *targets)
{
    int64 count = 0;
    for_each_live(targets, [&](Target &target) {
        for (BlockNumber block = 0; !target.is_stale && block != InvalidBlockNumber;)
            with_copy(target, [&](const Copy &copy, Relation source) {
                count += replay_changes(copy, source, target.shape->checks, block);
            });
    });
    return count;
}

void wait_for_writers(const List *targets)
{
    in_transaction([&] {
        List *sources = NIL;
        for_each_live(targets,
                      [&](const Target &target) { sources = lappend_oid(sources, target.relid); });
        wait_for_users(sources, ShareLock);
    });
}

// With no blocks, the swap need not read a log to know that it is empty. A request for its lock
// must not wait, because a writer could queue behind that.
bool clear_log(const Copy &copy)
{
    if (!ConditionalLockRelationOid(copy.log, AccessExclusiveLock))
        return false;
    PushActiveSnapshot(GetLatestSnapshot());
    const bool is_empty = backlog_of(copy.source) == 0;
    PopActiveSnapshot();
    Relation log = table_open(copy.log, NoLock);
    if (is_empty && RelationGetNumberOfBlocks(log) != 0)
        RelationSetNewRelfilenumber(log, log->rd_rel->relpersistence);
    table_close(log, NoLock);
    return is_empty;
}

// Writers that began before the last replay may have missed it, and logged more.
void catch_up(const List *targets)
{
    for (bool are_clear = false; !are_clear;) {
        replay_logs(targets);
        do
            wait_for_writers(targets);
        while (replay_logs(targets) > 0);

        are_clear = true;
        for_each_live(targets, [&](Target &target) {
            with_copy(target, [&](const Copy &copy, Relation) { are_clear &= clear_log(copy); });
        });
        if (!are_clear)
            sleep_on_latch(Millis{100}, WaitFor::widening);
    }
}

} // namespace

void begin_copies(const List *targets, const char *call)
{
    refuse_large_obstacles(targets);
    List *fresh = NIL;
    foreach_ptr(Target, target, targets)
        if (target->shape != nullptr && !resume(*target) && target->has_copy())
            fresh = lappend(fresh, target);

    Room room;
    foreach_ptr(Target, target, fresh)
        room.add(target->relid, *target->shape);
    if (fresh != NIL)
        room.require();

    foreach_ptr(Target, target, fresh) {
        Relation source = table_open(target->relid, NoLock);
        target->state = create_copy(source, *target->shape).state;
        table_close(source, NoLock);
    }
    for_each_live(targets,
                  [&](const Target &target) { store_call(*find_copy(target.relid), call); });
}

void settle_copies(const List *targets, std::optional<int> rows_per_second)
{
    const auto is_any_in = [&](Phase phase) {
        bool found = false;
        for_each_live(targets, [&](const Target &target) { found |= target.state.phase == phase; });
        return found;
    };
    if (is_any_in(Phase::copying)) {
        report(targets, Phase::copying);
        copy_rows(targets, rows_per_second);
    }
    if (is_any_in(Phase::indexing)) {
        report(targets, Phase::indexing);
        for_each_live(targets, build_indexes);
    }
    enter(targets, Phase::catching_up);
    catch_up(targets);
    enter(targets, Phase::waiting);
    in_transaction(wait_for_snapshots);
    enter(targets, Phase::swapping);
    for_each_live(targets, [](Target &target) { target.is_settled = true; });
}

} // namespace snowflake
