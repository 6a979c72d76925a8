// What carries a binding: to the other nodes in a column's label, and past the drop of an identity.
#pragma once

#include "core/text.h"
#include "pg/catalog.h"
#include "segment/margin.h"
#include "sequence/cluster.h"
#include "sequence/label.h"

namespace snowflake::citus
{

// A label's text is "nodes", the two numbers, and the sequence's own label or "native".
struct Carried {
    Binding binding;

    // No node has given a Snowflake ID below `lowest`, which is 0 if there were none. A binding to
    // such IDs goes on above `highest`. After an unbinding, no node has given one above that.
    int64 lowest;
    int64 highest;

    static std::optional<Carried> of(const ObjectAddress &column)
    {
        const char *label = GetSecurityLabel(&column, label_provider);
        if (label == nullptr)
            return std::nullopt;
        std::string_view rest = label + carried_label_prefix.size();
        const auto number = [&rest] {
            const int64 value = parse_integer(take_until(rest, " "), 0, INT64_MAX).value_or(0);
            take_one_of(rest, " ");
            return value;
        };
        const int64 lowest = number();
        const int64 highest = number();
        return Carried{rest == "native" ? Binding{} : parse_label(rest.data()), lowest, highest};
    }

    const char *text() const
    {
        return psprintf("%s%lld %lld %s", carried_label_prefix.data(),
                        static_cast<long long>(lowest), static_cast<long long>(highest),
                        binding.kind == Binding::none ? "native" : label_text(binding).data());
    }
};

// The column whose label of ours the statement sets. For any other, the objectId is InvalidOid.
inline ObjectAddress column_labelled_by(Node *statement)
{
    const auto *label = reinterpret_cast<SecLabelStmt *>(statement);
    if (!IsA(statement, SecLabelStmt) || label->objtype != OBJECT_COLUMN ||
        label->provider == nullptr || strcmp(label->provider, label_provider) != 0)
        return InvalidObjectAddress;
    Relation table = nullptr;
    const ObjectAddress column =
        get_object_address(OBJECT_COLUMN, label->object, &table, AccessShareLock, false);
    relation_close(table, NoLock);
    return column;
}

// The page of a bound sequence that is about to be dropped, after any skip that it owes.
inline std::pair<SequenceState, std::optional<Bookmark>> last_page_of(Oid relid,
                                                                      const Binding &binding)
{
    const OpenSequence sequence = OpenSequence::open(relid);
    if (binding.kind == Binding::segment)
        skip_before_leaving(sequence);
    const auto page = read_with_bookmark(sequence.relation);
    sequence.close();
    return page;
}

// The sequence that stands above the counts of a worker's dropped identities. InvalidOid in the
// catalog of a release before 1.2.
inline Oid dropped_counts()
{
    return internal_relation("dropped_counts");
}

} // namespace snowflake::citus
