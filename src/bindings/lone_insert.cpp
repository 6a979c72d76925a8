#include "bindings/lone_insert.h"

#include "bindings/label.h"
#include "bindings/remembered.h"
#include "bindings/serve.h"
#include "bindings/session_sequence.h"

extern "C" {
#include "catalog/pg_seclabel.h"
#include "utils/inval.h"
#include "utils/plancache.h"
}

namespace snowflake
{
namespace
{

// `has_bindings` holds while no binding has been announced since it was looked up. It may stay true
// after the last one is gone.
uint64 announcements = 1;
Remembered<bool> has_bindings;

// The node that makes the row of such an INSERT, or null.
Plan *row_maker(const PlannedStmt &plan)
{
    Plan *below = IsA(plan.planTree, ModifyTable) ? outerPlan(plan.planTree) : nullptr;
    return below != nullptr && IsA(below, Result) ? below : nullptr;
}

} // namespace

bool is_binding_free()
{
    return !has_bindings.get(announcements, has_bound_sequences) &&
           !SessionSequence::has_bound_values();
}

bool may_draw_natively(const Query &query)
{
    return query.commandType == CMD_INSERT && query.jointree->fromlist == NIL &&
           !query.hasTargetSRFs && is_binding_free();
}

PlannedStmt *serve_late_if_needed(PlannedStmt *plan)
{
    const Plan *row = plan->commandType == CMD_INSERT ? row_maker(*plan) : nullptr;
    if (row == nullptr || !may_have_stand_ins())
        return plan;

    bool has_native_draw = false;
    for (int index = 0; index < list_length(row->targetlist); ++index) {
        const Oid relid = sequence_drawn_by(list_nth_node(TargetEntry, row->targetlist, index));
        if (OidIsValid(relid)) {
            lock_as_nextval(relid);
            has_native_draw = true;
        }
    }
    if (likely(!has_native_draw || is_binding_free()))
        return plan;

    plan = static_cast<PlannedStmt *>(copyObjectImpl(plan));
    serve_planned_draws(row_maker(*plan)->targetlist);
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
