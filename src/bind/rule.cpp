#include "bind/rule.h"

#include "core/text.h"
#include "pg/spi.h"

namespace snowflake
{
namespace
{

constexpr const char *setting_name = "pg_snowflake.bind_new";

char *own_value;
config_generic *setting;

std::optional<Binding> parse_rule(std::string_view text)
{
    if (equals_ignoring_case(trim(text), "off"))
        return Binding{};
    const ParsedLabel parsed = parse_label_text(text);
    if (parsed.binding.kind == Binding::none || !parsed.bad_layout.empty())
        return std::nullopt;
    return parsed.binding;
}

LabelText rule_text(const Binding &rule)
{
    if (rule.kind == Binding::none)
        return {"off"};
    return rule == Binding{Binding::snowflake, presets[0].layout} ? LabelText{"snowflake"}
                                                                  : label_text(rule);
}

bool check_rule(char **value, void ** /*extra*/, GucSource /*source*/)
{
    const std::optional<Binding> rule = parse_rule(*value);
    if (!rule) {
        GUC_check_errhint("Write off, segment, snowflake, or snowflake and a layout, as in "
                          "'snowflake js53'.");
    } else if (rule->layout.is_sharded()) {
        GUC_check_errdetail("A sequence cannot be bound to a layout with a shard field.");
        return false;
    }
    return rule.has_value();
}

// Nothing if the database has no value, or one that was stored without the library and is invalid.
std::optional<Binding> database_rule()
{
    ScanKeyData keys[2];
    ScanKeyInit(&keys[0], Anum_pg_db_role_setting_setdatabase, BTEqualStrategyNumber, F_OIDEQ,
                ObjectIdGetDatum(MyDatabaseId));
    ScanKeyInit(&keys[1], Anum_pg_db_role_setting_setrole, BTEqualStrategyNumber, F_OIDEQ,
                ObjectIdGetDatum(InvalidOid));
    Relation catalog = table_open(DbRoleSettingRelationId, AccessShareLock);
    SysScanDesc scan =
        systable_beginscan(catalog, DbRoleSettingDatidRolidIndexId, true, nullptr, 2, keys);

    Datum *entries = nullptr;
    int count = 0;
    if (HeapTuple row = systable_getnext(scan)) {
        bool is_null = false;
        const Datum stored = heap_getattr(row, Anum_pg_db_role_setting_setconfig,
                                          RelationGetDescr(catalog), &is_null);
        if (!is_null)
            deconstruct_array(DatumGetArrayTypePCopy(stored), TEXTOID, -1, false, TYPALIGN_INT,
                              &entries, nullptr, &count);
    }
    systable_endscan(scan);
    table_close(catalog, AccessShareLock);

    std::optional<Binding> rule;
    for (int index = 0; index < count; ++index) {
        std::string_view entry = TextDatumGetCString(entries[index]);
        if (equals_ignoring_case(take_until(entry, "="), setting_name) && take_one_of(entry, "="))
            rule = parse_rule(entry);
    }
    return rule;
}

const char *show_rule()
{
    static LabelText shown;
    shown = rule_text(rule_for_new_keys());
    return shown.data();
}

} // namespace

void define_bind_new_setting()
{
    define_setting(setting_name, [](const char *as) {
        DefineCustomStringVariable(as, "What new keys are bound to.", nullptr, &own_value, "off",
                                   PGC_SUSET, allow_in_parallel, check_rule, nullptr, show_rule);
    });
    setting = find_setting(setting_name);
}

Binding rule_for_new_keys()
{
    if (setting->source <= PGC_S_DATABASE && IsTransactionState() && OidIsValid(MyDatabaseId)) {
        if (const std::optional<Binding> rule = database_rule())
            return *rule;
        // The rule has ended since this connection began, and had displaced the server's value.
        if (setting->source == PGC_S_DATABASE)
            return {};
    }
    return parse_rule(own_value).value_or(Binding{});
}

void set_database_rule(const Binding &rule)
{
    if (database_rule() == rule)
        return;
    // Two calls at once would collide on the catalog's row.
    LockSharedObject(DatabaseRelationId, MyDatabaseId, 0, ShareUpdateExclusiveLock);
    run_command(psprintf("ALTER DATABASE %s SET %s = %s",
                         quote_identifier(get_database_name(MyDatabaseId)), setting_name,
                         quote_literal_cstr(rule_text(rule).data())));
}

void open_rule_to_owner(bool is_open)
{
    setting->context = is_open ? PGC_USERSET : PGC_SUSET;
}

} // namespace snowflake
