#include "bind/label_command.h"

#include "bind/bind.h"
#include "bind/locking.h"
#include "sequence/sequence_page.h"
#include "snowflake/generator.h"
#include "snowflake/layout_type.h"

extern "C" {
#include "catalog/namespace.h"
#include "catalog/objectaddress.h"
#include "commands/seclabel.h"
#include "utils/lsyscache.h"
}

namespace snowflake
{
namespace
{

// PostgreSQL has checked the ownership, and stores the label afterwards.
void relabel(const ObjectAddress *object, const char *label)
{
    const Binding binding = parse_label(label);
    if (object->classId != RelationRelationId || object->objectSubId != 0 ||
        get_rel_relkind(object->objectId) != RELKIND_SEQUENCE)
        ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
                errmsg("%s is not a sequence", getObjectDescription(object, false)),
                errdetail("A label for provider \"%s\" binds a sequence.", label_provider));

    // pg_upgrade brings the sequence's page along, and allows no new file.
    if (IsBinaryUpgrade)
        return;
    // Warn here and not in parse_label(). The label is stored as it is written, so parse_label()
    // would warn every connection that draws.
    if (label != nullptr && parse_label_text(label).epoch_looks_like_seconds)
        warn_of_epoch_in_seconds(binding.layout);
    // A restore keeps the binding even if this server has yet to get a worker id.
    if (binding.kind == Binding::snowflake && !is_restoring())
        SnowflakeGenerator::check_usable(binding.layout);
    change_binding(object->objectId, binding);
}

// Takes the binding's locks before PostgreSQL runs the command. PostgreSQL takes a weak lock before
// it calls relabel(), and waiting for the stronger locks with that one held could deadlock with the
// application.
void lock_ahead(const SecLabelStmt &statement)
{
    const RangeVar *name = makeRangeVarFromNameList(castNode(List, statement.object));
    const Oid relid = RangeVarGetRelid(name, NoLock, true);
    if (get_rel_relkind(relid) == RELKIND_SEQUENCE) {
        require_sequence_owner(relid, "SECURITY LABEL");
        lock_to_change_binding(relid, parse_label(statement.label));
    }
}

} // namespace

void prepare_for_label(const SecLabelStmt &statement)
{
    if (statement.provider == nullptr || strcmp(statement.provider, label_provider) != 0)
        return;

    // SECURITY LABEL without FOR works only while there is exactly one provider. So ours is
    // registered only once a statement names it, and does not break that form for another provider.
    if (static bool is_registered; !std::exchange(is_registered, true))
        register_label_provider(label_provider, relabel);
    if (statement.objtype == OBJECT_SEQUENCE && !IsBinaryUpgrade)
        lock_ahead(statement);
}

} // namespace snowflake
