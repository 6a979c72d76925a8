#include "sequence/keys/defaults.h"

#include "sequence/keys/catalogs.h"
#include "sequence/keys/changes.h"

namespace snowflake
{
namespace
{

struct TextName {
    const char *schema; // null if the text has none
    const char *name;
    const char *column; // if the name is that of the sequence's table

    static char *text_in(void *argument)
    {
        auto *given = static_cast<Node *>(argument);
        while (IsA(given, RelabelType))
            given = reinterpret_cast<Node *>(castNode(RelabelType, given)->arg);
        return IsA(given, Const) && !castNode(Const, given)->constisnull
                   ? TextDatumGetCString(castNode(Const, given)->constvalue)
                   : nullptr;
    }

    // The name in a cast of a constant text to regclass.
    static std::optional<TextName> in(Node *node)
    {
        if (!IsA(node, FuncExpr) || castNode(FuncExpr, node)->funcid != F_REGCLASS)
            return std::nullopt;
        const List *arguments = castNode(FuncExpr, node)->args;
        const char *column = nullptr;
        if (auto *inner = static_cast<Node *>(linitial(arguments));
            IsA(inner, FuncExpr) && castNode(FuncExpr, inner)->funcid == F_PG_GET_SERIAL_SEQUENCE) {
            arguments = castNode(FuncExpr, inner)->args;
            column = text_in(lsecond(arguments));
            if (column == nullptr)
                return std::nullopt;
        }
        char *text = text_in(linitial(arguments));
        List *parts = NIL;
        if (text == nullptr || !SplitIdentifierString(text, '.', &parts) || parts == NIL)
            return std::nullopt;
        const int count = list_length(parts);
        return TextName{count > 1 ? static_cast<char *>(list_nth(parts, count - 2)) : nullptr,
                        static_cast<char *>(llast(parts)), column};
    }
};

Oid sequence_in(Oid schema, const char *name)
{
    const Oid relid = get_relname_relid(name, schema);
    return get_rel_relkind(relid) == RELKIND_SEQUENCE ? relid : InvalidOid;
}

Oid serial_sequence(Oid table, const char *column)
{
    Oid found = InvalidOid;
    if (const AttrNumber number = get_attnum(table, column); number > 0)
        for_each_link({RelationRelationId, table, number}, Towards::dependents,
                      [&](const ObjectAddress &other, char) {
                          if (is_sequence(other))
                              found = other.objectId;
                      });
    return found;
}

// What a name means in a schema that has no such sequence.
Oid sequence_elsewhere(const char *name)
{
    if (const Oid found = sequence_in(get_namespace_oid("public", true), name); OidIsValid(found))
        return found;

    ScanKeyData key;
    ScanKeyInit(&key, Anum_pg_class_relname, BTEqualStrategyNumber, F_NAMEEQ,
                CStringGetDatum(name));
    Relation catalog = table_open(RelationRelationId, AccessShareLock);
    SysScanDesc scan = systable_beginscan(catalog, ClassNameNspIndexId, true, nullptr, 1, &key);
    List *found = NIL;
    for (HeapTuple row; list_length(found) < 2 && (row = systable_getnext(scan)) != nullptr;) {
        const auto *form = reinterpret_cast<Form_pg_class>(GETSTRUCT(row));
        if (form->relkind == RELKIND_SEQUENCE && form->relpersistence != RELPERSISTENCE_TEMP)
            found = lappend_oid(found, form->oid);
    }
    systable_endscan(scan);
    table_close(catalog, AccessShareLock);
    return list_length(found) == 1 ? linitial_oid(found) : InvalidOid;
}

// A default as it is stored.
struct Default {
    ObjectAddress holder{};
    Oid schema = InvalidOid; // of its table or domain
    Node *expression = nullptr;

    // The expression is left null unless it may name a sequence by text, or `is_wanted`.
    static Default in(HeapTuple row, TupleDesc descriptor, Oid catalog, bool is_wanted)
    {
        const bool is_domain = catalog == TypeRelationId;
        bool is_null = false;
        const Datum stored =
            heap_getattr(row, is_domain ? Anum_pg_type_typdefaultbin : Anum_pg_attrdef_adbin,
                         descriptor, &is_null);
        if (is_null)
            return {};
        char *tree = TextDatumGetCString(stored);
        is_wanted = is_wanted || strstr(tree, ":funcid " CppAsString2(F_REGCLASS) " ") != nullptr;
        auto *expression = is_wanted ? static_cast<Node *>(stringToNode(tree)) : nullptr;
        pfree(tree);
        if (expression == nullptr)
            return {};

        if (is_domain) {
            const auto *domain = reinterpret_cast<Form_pg_type>(GETSTRUCT(row));
            return {{catalog, domain->oid, 0}, domain->typnamespace, expression};
        }
        const auto *form = reinterpret_cast<Form_pg_attrdef>(GETSTRUCT(row));
        return {{catalog, form->oid, 0}, get_rel_namespace(form->adrelid), expression};
    }

    static Default of(const ObjectAddress &holder, bool is_wanted)
    {
        Default found;
        const auto read = [&](HeapTuple row, TupleDesc descriptor) {
            found = in(row, descriptor, holder.classId, is_wanted);
        };
        if (holder.classId == AttrDefaultRelationId)
            for_each_row(holder.classId, AttrDefaultOidIndexId, Anum_pg_attrdef_oid,
                         holder.objectId, read);
        else if (holder.classId == TypeRelationId)
            for_each_row(holder.classId, TypeOidIndexId, Anum_pg_type_oid, holder.objectId, read);
        return found;
    }

    // Calls visit(name) for each name that is given as a text.
    template <typename Visit>
    void for_each_name(Visit visit) const
    {
        List *calls = NIL;
        find_calls(expression, &calls);
        foreach_ptr(Node, call, calls) {
            if (const auto name = TextName::in(call))
                visit(*name);
        }
    }

    // InvalidOid if there is no such sequence.
    Oid resolve(const TextName &text) const
    {
        if (text.column != nullptr) {
            const Oid near =
                text.schema == nullptr ? get_relname_relid(text.name, schema) : InvalidOid;
            const Oid other =
                get_namespace_oid(text.schema != nullptr ? text.schema : "public", true);
            return serial_sequence(OidIsValid(near) ? near : get_relname_relid(text.name, other),
                                   text.column);
        }
        if (text.schema != nullptr)
            return sequence_in(get_namespace_oid(text.schema, true), text.name);
        const Oid near = sequence_in(schema, text.name);
        return OidIsValid(near) ? near : sequence_elsewhere(text.name);
    }

private:
    static bool find_calls(Node *node, void *calls)
    {
        if (node != nullptr && IsA(node, FuncExpr))
            *static_cast<List **>(calls) = lappend(*static_cast<List **>(calls), node);
        return expression_tree_walker(node, tree_callback(find_calls), calls);
    }
};

Node *resolve_names(Node *node, void *stored)
{
    const auto name = node != nullptr ? TextName::in(node) : std::nullopt;
    const Oid sequence = name ? static_cast<Default *>(stored)->resolve(*name) : InvalidOid;
    if (!OidIsValid(sequence))
        return expression_tree_mutator(node, tree_callback(resolve_names), stored);
    return reinterpret_cast<Node *>(makeConst(REGCLASSOID, -1, InvalidOid, sizeof(Oid),
                                              ObjectIdGetDatum(sequence), false, true));
}

List *sequences_depended_on(const ObjectAddress &holder)
{
    List *sequences = NIL;
    for_each_link(holder, Towards::referenced, [&](const ObjectAddress &other, char) {
        if (is_sequence(other))
            sequences = list_append_unique_oid(sequences, other.objectId);
    });
    return sequences;
}

// This connection's index from a name to the holders that have had it as a text. It only ever gains
// entries, so a caller must read each holder again. Names are not resolved here, and so no change
// to a sequence or a schema makes it stale.
class NameIndex
{
public:
    // A name is filed under its schema's name if it has one. Otherwise it is filed both under its
    // holder's schema and under `any_schema`.
    static constexpr uint32 any_schema = 0;

    static uint32 hash_of(const char *name)
    {
        return hash_bytes(reinterpret_cast<const unsigned char *>(name),
                          static_cast<int>(strlen(name)));
    }

    void refresh()
    {
        if (static bool is_listening; !std::exchange(is_listening, true))
            CacheRegisterSyscacheCallback(TYPEOID, type_changed, PointerGetDatum(this));
        changed_.catch_up([&] { read_all(); }, [&](Oid relid) { read_relation(relid); });
    }

    bool has(const char *name, uint32 schema) const
    {
        return entry({hash_of(name), schema, {}}, HASH_FIND) != nullptr;
    }

    // Appends copies of the holders' addresses.
    List *find(List *holders, const char *name, uint32 schema) const
    {
        const Entry *head = entry({hash_of(name), schema, {}}, HASH_FIND);
        for (const Entry *at = head != nullptr ? head->next : nullptr; at != nullptr; at = at->next)
            holders =
                lappend(holders, new (palloc(sizeof(ObjectAddress))) ObjectAddress(at->key.holder));
        return holders;
    }

private:
    // The entry with no holder heads the list of the others. One with only a name stands for a
    // domain that has been read, by its hash in the catalog cache.
    struct Key {
        uint32 name;
        uint32 schema;
        ObjectAddress holder;
    };
    struct Entry {
        Key key;
        Entry *next;
    };

    static Key domain_key(uint32 hash) { return {hash, 0, {TypeRelationId, InvalidOid, 0}}; }

    // A domain that has not been read has no columns yet, and is read with its first table.
    static void type_changed(Datum argument, CacheId cache, uint32 hash)
    {
        auto *index = reinterpret_cast<NameIndex *>(DatumGetPointer(argument));
        if (hash == 0 || index->entries_ == nullptr ||
            index->entry(domain_key(hash), HASH_FIND) != nullptr)
            index->changed_.lose_track();
    }

    Entry *entry(const Key &key, HASHACTION action) const
    {
        bool exists = false;
        auto *found = static_cast<Entry *>(hash_search(entries_, &key, action, &exists));
        if (found != nullptr && !exists)
            found->next = nullptr;
        return found;
    }

    void file(const char *name, uint32 schema, const ObjectAddress &holder)
    {
        if (const Key key{hash_of(name), schema, holder}; entry(key, HASH_FIND) == nullptr) {
            Entry *head = entry({key.name, schema, {}}, HASH_ENTER);
            Entry *added = entry(key, HASH_ENTER);
            added->next = std::exchange(head->next, added);
        }
    }

    void read(HeapTuple row, TupleDesc descriptor, Oid catalog)
    {
        if (catalog == TypeRelationId) {
            const auto *type = reinterpret_cast<Form_pg_type>(GETSTRUCT(row));
            if (type->typtype != TYPTYPE_DOMAIN)
                return;
            entry(domain_key(GetSysCacheHashValue1(TYPEOID, ObjectIdGetDatum(type->oid))),
                  HASH_ENTER);
        }
        const Default stored = Default::in(row, descriptor, catalog, false);
        stored.for_each_name([&](const TextName &text) {
            file(text.name, text.schema != nullptr ? hash_of(text.schema) : stored.schema,
                 stored.holder);
            if (text.schema == nullptr)
                file(text.name, any_schema, stored.holder);
        });
    }

    void read_relation(Oid relid)
    {
        for_each_row(AttrDefaultRelationId, AttrDefaultIndexId, Anum_pg_attrdef_adrelid, relid,
                     [&](HeapTuple row, TupleDesc descriptor) {
                         read(row, descriptor, AttrDefaultRelationId);
                     });
        for_each_attribute(relid, [&](const FormData_pg_attribute &column) {
            if (column.atttypid >= FirstNormalObjectId)
                for_each_row(TypeRelationId, TypeOidIndexId, Anum_pg_type_oid, column.atttypid,
                             [&](HeapTuple row, TupleDesc descriptor) {
                                 read(row, descriptor, TypeRelationId);
                             });
        });
    }

    void read_all()
    {
        HASHCTL options{};
        options.keysize = sizeof(Key);
        options.entrysize = sizeof(Entry);
        hash_destroy(std::exchange(entries_, nullptr));
        entries_ = hash_create("names in defaults", 16, &options, HASH_ELEM | HASH_BLOBS);

        for (const Oid id : {Oid{AttrDefaultRelationId}, Oid{TypeRelationId}}) {
            Relation catalog = table_open(id, AccessShareLock);
            SysScanDesc scan = systable_beginscan(catalog, InvalidOid, false, nullptr, 0, nullptr);
            while (HeapTuple row = systable_getnext(scan))
                read(row, RelationGetDescr(catalog), id);
            systable_endscan(scan);
            table_close(catalog, AccessShareLock);
        }
    }

    HTAB *entries_ = nullptr;
    ChangedRelations changed_;
};

NameIndex name_index;

} // namespace

Node *default_in(const ObjectAddress &holder)
{
    Default stored = Default::of(holder, true);
    return resolve_names(stored.expression, &stored);
}

List *sequences_in_default(const ObjectAddress &holder)
{
    if (!OidIsValid(holder.objectId))
        return NIL;
    List *sequences = sequences_depended_on(holder);
    const Default stored = Default::of(holder, false);
    stored.for_each_name([&](const TextName &text) {
        if (const Oid sequence = stored.resolve(text); OidIsValid(sequence))
            sequences = list_append_unique_oid(sequences, sequence);
    });
    return sequences;
}

List *defaults_naming_by_text(Oid sequence)
{
    name_index.refresh();
    const Oid schema = get_rel_namespace(sequence);
    const char *schema_name = get_namespace_name(schema);
    const char *name = get_rel_name(sequence);
    if (schema_name == nullptr || name == nullptr)
        return NIL;

    // Only one sequence of each name reads the holders of all schemas.
    List *candidates = name_index.find(NIL, name, NameIndex::hash_of(schema_name));
    const bool is_fallback =
        name_index.has(name, NameIndex::any_schema) && sequence_elsewhere(name) == sequence;
    candidates = name_index.find(candidates, name, is_fallback ? NameIndex::any_schema : schema);
    // pg_get_serial_sequence() is filed under the name of the table that owns the sequence.
    const char *table = nullptr;
    for_each_link({RelationRelationId, sequence, 0}, Towards::referenced,
                  [&](const ObjectAddress &other, char) {
                      if (other.classId == RelationRelationId)
                          table = get_rel_name(other.objectId);
                  });
    if (table != nullptr) {
        candidates = name_index.find(candidates, table, NameIndex::hash_of(schema_name));
        candidates = name_index.find(
            candidates, table, strcmp(schema_name, "public") == 0 ? NameIndex::any_schema : schema);
    }
    list_sort(candidates, [](const ListCell *a, const ListCell *b) {
        return memcmp(lfirst(a), lfirst(b), sizeof(ObjectAddress));
    });

    List *holders = NIL;
    foreach_ptr(ObjectAddress, holder, candidates) {
        if ((holders == NIL || memcmp(llast(holders), holder, sizeof *holder) != 0) &&
            list_member_oid(sequences_in_default(*holder), sequence) &&
            !list_member_oid(sequences_depended_on(*holder), sequence))
            holders = lappend(holders, holder);
    }
    return holders;
}

} // namespace snowflake
