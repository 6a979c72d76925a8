#include "bind/lone_insert.h"

#include "bind/calls.h"
#include "bind/replacements.h"
#include "bind/serve.h"
#include "pg/catalog.h"
#include "sequence/label.h"
#include "sequence/old_files.h"
#include "sequence/page.h"

namespace snowflake
{
namespace
{

// `has_bindings` is valid until the next announce_binding(). It may stay true after the last
// binding is gone.
uint64 announcements = 1;
Cached<bool> has_bindings;

bool has_statement_trigger(const Query &query)
{
    Relation table = RelationIdGetRelation(rt_fetch(query.resultRelation, query.rtable)->relid);
    const TriggerDesc *triggers = table->trigdesc;
    const bool result = triggers != nullptr && (triggers->trig_insert_before_statement ||
                                                triggers->trig_update_before_statement);
    RelationClose(table);
    return result;
}

// The entry that native_draw_of() chose, or null.
TargetEntry *native_draw_in(const PlannedStmt &plan)
{
    const Plan *row = IsA(plan.planTree, ModifyTable) ? outerPlan(plan.planTree) : nullptr;
    if (row == nullptr || !IsA(row, Result) || row->targetlist == NIL)
        return nullptr;
    TargetEntry *first = linitial_node(TargetEntry, row->targetlist);
    return OidIsValid(sequence_drawn_by(first)) ? first : nullptr;
}

} // namespace

bool is_free_of_bindings()
{
    return !has_bindings.get(announcements, has_bound_sequences) && !has_bound_values &&
           !may_undo_unbinding();
}

const TargetEntry *native_draw_of(const Query &query, int cursor_options)
{
    // native_draw_in() could not find the draw in the plan of any other query.
    if (query.commandType != CMD_INSERT || query.jointree->fromlist != NIL ||
        query.targetList == NIL || query.hasTargetSRFs || (cursor_options & CURSOR_OPT_SCROLL) != 0)
        return nullptr;

    // Nothing may run before the draw. Such code could draw from a newly bound sequence, and
    // lastval() would then return that value and not the native draw's.
    const TargetEntry *first = linitial_node(TargetEntry, query.targetList);
    const bool may_stay = first->resno == 1 && OidIsValid(sequence_drawn_by(first)) &&
                          is_free_of_bindings() && query.jointree->quals == nullptr &&
                          !has_statement_trigger(query);
    return may_stay ? first : nullptr;
}

PlannedStmt *serve_late_if_needed(PlannedStmt *plan)
{
    const TargetEntry *draw = plan->commandType == CMD_INSERT ? native_draw_in(*plan) : nullptr;
    if (draw == nullptr || !may_have_replacements())
        return plan;

    lock_as_nextval(sequence_drawn_by(draw));
    if (likely(is_free_of_bindings()))
        return plan;

    plan = static_cast<PlannedStmt *>(copyObjectImpl(plan));
    serve_planned_draw(*native_draw_in(*plan));
    return plan;
}

void announce_binding()
{
    CacheInvalidateRelcacheByRelid(SecLabelRelationId);
}

void forget_announced_bindings(Oid relid)
{
    if (OidIsValid(relid) && relid != SecLabelRelationId)
        return;
    // Plans with native draws would still be right, but would be copied at each execution.
    if (has_bindings.holds_at(announcements) && !has_bindings.last())
        ResetPlanCache();
    ++announcements;
}

} // namespace snowflake
