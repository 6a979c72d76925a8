// Making sure that no other node has this one's worker id. README.md has the argument.

#include "citus/citus.h"
#include "citus/metadata.h"
#include "core/text.h"
#include "sequence/takeover.h"
#include "snowflake/source.h"

namespace snowflake::citus
{
namespace
{

// The hashes of questions that were asked and found nothing. One that is overwritten is only asked
// again, and none guards other data, so no memory order matters.
struct Passes {
    explicit Passes(int /*tranche*/) {}

    std::atomic<uint64> &place_of(uint64 question) { return hashes[question % hashes.size()]; }

    std::array<std::atomic<uint64>, 256> hashes{};
};

Shared<Passes> passes{"cluster"};

uint64 hash_of(std::initializer_list<int64> words, uint64 seed = 0)
{
    return hash_bytes_extended(reinterpret_cast<const unsigned char *>(words.begin()),
                               static_cast<int>(words.size() * sizeof(int64)), seed);
}

// It names nothing of ours, so that a node can answer before its extension is updated.
constexpr const char *question_text = R"(SELECT pg_catalog.format('%s;%s;%s;%s;%s;%s',
    pg_catalog.timestamptz_send(pg_catalog.pg_postmaster_start_time()),
    pg_catalog.pg_is_in_recovery(),
    pg_catalog.current_setting('pg_snowflake.worker_id', true),
    pg_catalog.current_setting('pg_snowflake.datacenter_id', true),
    pg_catalog.current_setting('pg_snowflake.machine_id', true),
    pg_catalog.textne(pg_catalog.current_setting('pg_snowflake.coordinator', true), '')))";

// The worker field that a node would give its IDs, unless it leases.
std::optional<int64> worker_of(const Answer &answer, const Layout &layout)
{
    std::string_view rest = answer.text;
    const auto next = [&rest] {
        const std::string_view field = take_until(rest, ";");
        take_one_of(rest, ";");
        return pnstrdup(field.data(), field.size());
    };

    // The address of our own group leads here, or to the server that this one was copied from.
    const Datum started = DirectFunctionCall1(timestamptz_send, TimestampTzGetDatum(PgStartTime));
    const Datum their_start = DirectFunctionCall1(byteain, CStringGetDatum(next()));
    const bool is_this_server = DatumGetBool(DirectFunctionCall2(byteaeq, started, their_start));
    const bool is_standby = next()[0] == 't';
    if (answer.group == membership().group && (is_this_server || is_standby))
        return std::nullopt;

    SnowflakeSettings settings;
    settings.worker_id = parse_id(next());
    settings.datacenter_id = parse_id(next());
    settings.machine_id = parse_id(next());
    settings.has_coordinator = next()[0] == 't';
    return has_no_id(settings) ? answer.group : static_worker(settings, layout);
}

[[noreturn]] void report_twin(const Answer &twin, int64 worker)
{
    ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
            errmsg("this server and node %s both have worker id %lld", twin.address,
                   static_cast<long long>(worker)),
            errdetail("They would generate the same Snowflake IDs."),
            twin.group == membership().group
                ? errhint("This server is a copy of that node. Stop the node, or call "
                          "citus_update_node() if this server has replaced it.")
                : errhint("Take the worker id out of the configuration of all nodes, so that each "
                          "uses its Citus group's id, or give each node its own. Then reload."));
}

[[noreturn]] void report_silence(const Answer &silent)
{
    ereport(ERROR, errcode(ERRCODE_CONNECTION_FAILURE),
            errmsg("could not ask node %s for its worker id", silent.address),
            errdetail("A worker id that was set by hand is compared once with every node's. Citus "
                      "says: %s",
                      silent.text),
            errhint("Start that node, or call citus_disable_node() for it."));
}

// The entry of the takeover's durable list which says that a group had another id than `worker`.
// No database has the OID that it is listed under.
std::pair<Oid, Oid> comparison(int group, int64 worker)
{
    return {DatabaseRelationId, static_cast<Oid>(hash_of({MyDatabaseId, group, worker}))};
}

void ask(const Layout &layout, const WorkerGrant &grant)
{
    List *groups = list_copy(membership().other_groups);

    const bool is_set_by_hand = !grant.is_leased && !grant.is_of_database;
    if (is_set_by_hand && !membership().lists_coordinator)
        ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
                errmsg("the workers cannot ask the coordinator for its worker id"),
                errdetail("An id that was set by hand is compared with every node's."),
                errhint("Call citus_set_coordinator_host() on the coordinator."));

    List *must_answer = NIL;
    foreach_int(group, is_set_by_hand ? groups : NIL) {
        if (!std::apply(is_handled, comparison(group, grant.worker)))
            must_answer = lappend_int(must_answer, group);
    }
    if (last_takeover().id != 0)
        groups = lappend_int(groups, membership().group.value_or(0));

    const List *answers =
        must_answer != NIL
            ? ask_nodes(groups, question_text)
            : ask_patiently([groups](Millis patience) {
                  return ask_nodes(groups, question_text, static_cast<int>(patience.count()));
              });
    foreach_ptr(const Answer, answer, answers) {
        if (answer->is_given && worker_of(*answer, layout) == grant.worker)
            report_twin(*answer, grant.worker);
    }
    foreach_ptr(const Answer, answer, answers) {
        if (!list_member_int(must_answer, answer->group))
            continue;
        if (!answer->is_given)
            report_silence(*answer);
        std::apply(set_handled, comparison(answer->group, grant.worker));
    }
}

} // namespace

void check_worker_id(const Layout &layout, const WorkerGrant &grant)
{
    const Membership &nodes = membership();
    if (!nodes.group)
        return;
    if (layout.worker_bits == 0) {
        if (nodes.is_worker())
            ereport(
                ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
                errmsg("a Citus worker cannot generate IDs of layout \"%s\"",
                       layout_name(layout).data()),
                errdetail("The layout has no worker field, so they could equal another node's."),
                errhint("Connect to the coordinator, or use a layout with a worker field."));
        return;
    }

    static std::tuple<uint64, Publication::Edition, int64, int> passed;
    const std::tuple now{nodes.version, grant.edition, grant.worker, layout.machine_bits()};
    if (likely(passed == now))
        return;

    uint64 question = hash_of({MyDatabaseId, *nodes.group, nodes.lists_coordinator ? 1 : 0,
                               grant.edition, grant.worker, layout.machine_bits()});
    foreach_int(group, nodes.other_groups)
        question = hash_of({group}, question);
    if (passes->place_of(question) != question) {
        // One connection of a database asks, and the others find that it has passed.
        LockDatabaseObject(ExtensionRelationId, InvalidOid, 0, ExclusiveLock);
        if (passes->place_of(question) != question)
            ask(layout, grant);
        passes->place_of(question) = question;
        UnlockDatabaseObject(ExtensionRelationId, InvalidOid, 0, ExclusiveLock);
    }
    passed = now;
}

} // namespace snowflake::citus
