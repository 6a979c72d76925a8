// Guessing from a name which key a column or a variable holds. A name is read as its words, so
// order_id, "orderId" and orderid are alike.
//
// This is in C because each binding has to look at every column of the database.

#include "core/text.h"
#include "pg/function.h"

namespace snowflake
{
namespace
{

using Text = std::string_view;

bool ends_in(Text name, Text ending)
{
    return name.size() >= ending.size() && name.substr(name.size() - ending.size()) == ending;
}

Text without(Text name, Text ending)
{
    return ends_in(name, ending) ? name.substr(0, name.size() - ending.size()) : name;
}

const char *joined(Text first, Text second)
{
    return psprintf("%.*s%.*s", static_cast<int>(first.size()), first.data(),
                    static_cast<int>(second.size()), second.data());
}

// A name in lower case and without separators, and where each of its words begins.
class Words
{
public:
    explicit Words(Text name)
    {
        const auto is_lower = [](char c) { return c >= 'a' && c <= 'z'; };
        const auto is_upper = [](char c) { return c >= 'A' && c <= 'Z'; };
        bool is_in_word = false;
        char last = '\0';
        for (const char c : name.substr(0, letters_.size())) {
            const bool is_letter =
                is_lower(c) || is_upper(c) || (c >= '0' && c <= '9') || IS_HIGHBIT_SET(c);
            if (is_letter && (!is_in_word || (is_upper(c) && is_lower(last))))
                starts_[count_++] = size_;
            if (is_letter)
                letters_[size_++] = static_cast<char>(pg_ascii_tolower(c));
            is_in_word = is_letter;
            last = c;
        }
        starts_[count_] = size_;
    }

    int count() const { return count_; }

    // The words from `first` up to `end`, or as many of those as there are.
    Text part(int first, int end = NAMEDATALEN) const
    {
        const size_t from = start_of(first);
        return {letters_.data() + from, std::max(start_of(end), from) - from};
    }

    Text all() const { return part(0); }
    Text last() const { return part(count_ - 1); }

private:
    size_t start_of(int word) const { return starts_[std::min<size_t>(std::max(word, 0), count_)]; }

    std::array<char, NAMEDATALEN> letters_{};
    std::array<uint8, NAMEDATALEN + 1> starts_{};
    uint8 size_ = 0;
    uint8 count_ = 0;
};

// A column with such a name is a number in its own right, even if there is a table of those.
bool is_measure(Text thing)
{
    return is_one_of(thing,
                     {"amount", "balance",  "count",    "credit", "day",    "discount", "duration",
                      "grade",  "kind",     "level",    "limit",  "month",  "number",   "position",
                      "price",  "priority", "quantity", "rank",   "rate",   "rating",   "revision",
                      "score",  "sequence", "size",     "state",  "step",   "stock",    "type",
                      "value",  "version",  "vote",     "week",   "weight", "year",     "order"});
}

// An element of a key_holder[]: see records.once.sql.
struct Key {
    int place; // in the array, from 1
    Oid sequence;
    Oid table;
    const char *name;
    bool is_generated;
};

// The names that people give to copies of some keys.
class KeyNames
{
public:
    enum Use : uint8 {
        ending,       // order_id, as in last_order_id
        whole,        // customer, with nothing in front
        after_prefix, // page, as in rev_page in a table whose columns begin with rev_
        own_name,     // id
        in_table,     // the keys that a table holds, under an empty name
    };

    // The references to a sequence's key come before the columns that the sequence feeds.
    explicit KeyNames(Datum holders)
    {
        HASHCTL options{};
        options.keysize = sizeof(Entry::hash);
        options.entrysize = sizeof(Entry);
        options.hcxt = CurrentMemoryContext;
        names_ = hash_create("names of keys", 64, &options, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);

        ArrayIterator elements = array_create_iterator(DatumGetArrayTypeP(holders), 0, nullptr);
        Datum element = 0;
        bool is_null = false;
        for (int place = 1; array_iterate(elements, &element, &is_null); ++place) {
            CHECK_FOR_INTERRUPTS();
            const auto field = [&](const char *name) {
                bool is_absent = false;
                const Datum value =
                    GetAttributeByName(DatumGetHeapTupleHeader(element), name, &is_absent);
                return is_absent ? Datum{0} : value;
            };
            if (!is_null && field("attname") != 0 && !DatumGetBool(field("is_inherited")))
                add(new (palloc(sizeof(Key)))
                        Key{place, DatumGetObjectId(field("seq")), DatumGetObjectId(field("rel")),
                            pstrdup(NameStr(*DatumGetName(field("attname")))),
                            DatumGetBool(field("is_generated"))});
        }
    }

    // The Keys of a schema that have this name, or else those of other schemas. A name that a
    // generated key has itself does not stand for the columns that reference others.
    List *find(Use use, Text name, Oid relation) const
    {
        const Entry *anywhere = entry(use, InvalidOid, name);
        if (anywhere == nullptr || !OidIsValid(relation))
            return anywhere != nullptr ? anywhere->best() : NIL;
        const Oid schema = get_rel_namespace(relation);
        if (const Entry *near = entry(use, schema, name))
            return near->best();

        // Where each customer has a schema, the name means that schema's own table.
        List *keys = NIL;
        foreach_ptr(Key, key, anywhere->best()) {
            const char *table = get_rel_name(key->table);
            if (table != nullptr && !OidIsValid(get_relname_relid(table, schema)))
                keys = lappend(keys, key);
            if (list_length(keys) > most_keys)
                break;
        }
        return keys;
    }

    // A name may be a plural, as in order_ids.
    List *find_ending(Text name, Oid relation) const
    {
        List *keys = find(ending, name, relation);
        return keys != NIL ? keys : find(ending, without(name, "s"), relation);
    }

    List *held_by(Oid table, bool is_generated) const
    {
        const Entry *held = entry(in_table, table, "");
        return held == nullptr ? NIL : is_generated ? held->generated : held->references;
    }

    // A name that stands for more keys than this is said to hold keys of several tables.
    static constexpr int most_keys = 8;

private:
    struct Entry {
        uint64 hash; // of the use, the place and the name
        List *generated;
        List *references;

        List *best() const { return generated != NIL ? generated : references; }
    };

    static uint64 hash_of(Use use, Oid place, Text name)
    {
        return hash_bytes_extended(reinterpret_cast<const unsigned char *>(name.data()),
                                   static_cast<int>(name.size()), uint64{place} << 8 | use);
    }

    const Entry *entry(Use use, Oid place, Text name) const
    {
        const uint64 hash = hash_of(use, place, name);
        return static_cast<Entry *>(hash_search(names_, &hash, HASH_FIND, nullptr));
    }

    // The list in which the key belongs under a name.
    List *&list_for(const Key &key, Use use, Oid place, Text name)
    {
        const uint64 hash = hash_of(use, place, name);
        bool exists = false;
        auto *found = static_cast<Entry *>(hash_search(names_, &hash, HASH_ENTER, &exists));
        if (!exists)
            found->generated = found->references = NIL;
        return key.is_generated ? found->generated : found->references;
    }

    void file(Key *key, Use use, Text name)
    {
        for (const Oid schema : {Oid{InvalidOid}, get_rel_namespace(key->table)}) {
            List *&keys = list_for(*key, use, schema, name);
            const auto *last = keys != NIL ? static_cast<Key *>(llast(keys)) : nullptr;
            if (last != key &&
                (last == nullptr || !OidIsValid(key->sequence) || last->sequence != key->sequence))
                keys = lappend(keys, key);
        }
    }

    void add(Key *key)
    {
        const char *table_name = get_rel_name(key->table);
        if (table_name == nullptr)
            return;
        List *&keys = list_for(*key, in_table, key->table, "");
        keys = lappend(keys, key);

        const Words own(key->name);
        if (own.count() > 1)
            file(key, ending, own.all());
        if (!key->is_generated) {
            if (own.last() == "id")
                referenced_as_id_ = key->sequence;
            return;
        }

        file(key, own_name, own.all());
        const Words table(table_name);
        const Text plural = table.all();
        const char *with_y = ends_in(plural, "ies") ? joined(without(plural, "ies"), "y") : "";
        const bool is_id = own.last() == "id";
        for (const Text thing :
             {plural, without(plural, "s"), without(plural, "es"), Text{with_y}}) {
            if (thing.empty())
                continue;
            file(key, ending, joined(thing, own.all()));
            if (is_id)
                file(key, ending, joined(thing, "id"));
            if (ends_in(thing, "s") || is_measure(thing))
                continue;
            file(key, after_prefix, thing);
            // Where the references are called role_id, a column role is something else.
            if (!OidIsValid(key->sequence) || key->sequence != referenced_as_id_)
                file(key, whole, thing);
        }
        if (is_id && own.count() == 2 && !is_measure(own.part(0, 1)))
            file(key, after_prefix, own.part(0, 1));
        // Django puts the application's name in front of a table's, as in shop_order.
        if (own.all() == "id" && table.count() == 2 && !ends_in(plural, "s"))
            file(key, ending, joined(table.last(), "id"));
    }

    HTAB *names_;
    Oid referenced_as_id_ = InvalidOid;
};

struct Column {
    AttrNumber number;
    Oid type;
    int32 modifier;
    bool is_inherited;
    Words words;
};

// What a column seems to hold.
struct Guess {
    List *keys = NIL;
    bool is_any_key = false;
    bool is_bare = false; // named as the thing itself, as customer is
};

// The columns of one relation.
class Table
{
public:
    Table(Oid relid, const List *columns, const KeyNames &names)
        : relid_(relid), columns_(columns), names_(names)
    {
    }

    // Without "id", only an integer seems to be a key. A short text is more likely a code.
    Guess guess(const Column &column, bool is_integer) const
    {
        const Words &words = column.words;
        const bool says_id = ends_in(without(words.all(), "s"), "id");
        // After a prefix, as in stripe_customer_id, a text is another system's key. A tax_id is
        // too. An integer such as github_user_id stays a guess, since it reads like last_order_id.
        if (TypeCategory(column.type) == TYPCATEGORY_STRING &&
            words.part(words.count() - 2) != "parentid") {
            List *keys = words.all() != "taxid" ? names_.find_ending(words.all(), relid_) : NIL;
            return {keys == NIL && words.count() == 1 && says_id ? copied_key(words.all()) : keys};
        }
        if (is_integer && points_anywhere(column))
            return {NIL, true};
        if (words.part(words.count() - 2) == "parentid") {
            if (List *own = names_.held_by(relid_, true); own != NIL || named("id") != nullptr)
                return {own};
        }

        List *keys = NIL;
        for (int first = 0; keys == NIL && first < (is_integer || says_id ? words.count() : 1);
             ++first)
            keys = names_.find_ending(words.part(first), relid_);
        if (keys == NIL && words.count() == 1 && (is_integer || says_id))
            keys = copied_key(words.all());
        if (keys != NIL || !(is_integer || says_id))
            return {keys};

        keys = names_.find(KeyNames::whole, words.all(), relid_);
        if (keys != NIL)
            return {keys, false, true};
        for (int first = 0; keys == NIL && first < words.count(); ++first)
            keys = names_.find(KeyNames::after_prefix, words.part(first), relid_);
        return {keys != NIL && has_prefix(words) ? keys : keys_of_sibling(words)};
    }

private:
    const Column *named(Text name) const
    {
        foreach_ptr(const Column, column, columns_) {
            if (column->words.all() == name)
                return column;
        }
        return nullptr;
    }

    // Whether most of the table's columns begin with this one's first word.
    bool has_prefix(const Words &words) const
    {
        int count = 0;
        foreach_ptr(const Column, column, columns_)
            count += column->words.count() > 1 && column->words.part(0, 1) == words.part(0, 1);
        return count > 1 && 2 * count > list_length(columns_);
    }

    // As owner_id does beside owner_type, row_id beside table_name, Django's object_id, or pl_from
    // in a table of links.
    bool points_anywhere(const Column &column) const
    {
        const Words &words = column.words;
        const Text stem = words.part(0, words.count() - 1);
        if (words.last() == "id" && !stem.empty()) {
            const auto is_text = [&](Text name) {
                const Column *kind = named(name);
                return kind != nullptr && TypeCategory(kind->type) == TYPCATEGORY_STRING;
            };
            return is_text(joined(stem, "type")) || is_text(joined(stem, "table")) ||
                   (is_one_of(stem, {"entity", "object", "record", "row"}) &&
                    (is_text("tablename") || named("contenttypeid") != nullptr));
        }
        if (words.count() != 2 || words.last() != "from" || !has_prefix(words))
            return false;
        const Column *other_end = named(joined(stem, "to")); // of a range, if it is a number too
        return other_end == nullptr || other_end->type != column.type;
    }

    // A column id in table orders_history or old_orders is read as orders_id.
    List *copied_key(Text column) const
    {
        if (names_.find(KeyNames::own_name, column, InvalidOid) == NIL)
            return NIL;
        const char *name = get_rel_name(relid_);
        const Words table(name != nullptr ? name : "");
        for (int end = table.count(); end >= std::max(table.count() - 1, 1); --end) {
            for (int first = 0; first < end; ++first) {
                if (List *keys = names_.find(KeyNames::ending,
                                             joined(table.part(first, end), column), relid_))
                    return keys;
            }
        }
        return NIL;
    }

    // As retire_event beside a create_event that references a key, or updated_by_id beside
    // created_by_id.
    List *keys_of_sibling(const Words &words) const
    {
        const int shared = words.last() == "id" ? 2 : 1;
        foreach_ptr(Key, key, words.count() > shared ? names_.held_by(relid_, false) : NIL) {
            const Words sibling(key->name);
            if (sibling.count() > shared &&
                sibling.part(sibling.count() - shared) == words.part(words.count() - shared))
                return lappend(NIL, key);
        }
        return NIL;
    }

    Oid relid_;
    const List *columns_;
    const KeyNames &names_;
};

// The type that limits a column's values, or InvalidOid if it has room for any key.
Oid limiting_type(const Column &column)
{
    if (column.type == INT8OID || column.type == TEXTOID)
        return InvalidOid;
    int32 modifier = column.modifier;
    const Oid base = getBaseTypeAndTypmod(column.type, &modifier);
    const Oid element = get_element_type(base);
    switch (OidIsValid(element) ? getBaseTypeAndTypmod(element, &modifier) : base) {
    case BPCHAROID:
    case NUMERICOID:
    case VARCHAROID:
        if (modifier < 0)
            return InvalidOid;
        [[fallthrough]];
    case FLOAT4OID:
    case FLOAT8OID:
    case INT2OID:
    case INT4OID:
        return OidIsValid(element) ? element : column.type;
    default:
        return InvalidOid;
    }
}

void add_guesses(FunctionCallInfo fcinfo, Oid relid, const List *columns, const KeyNames &names)
{
    const Table table(relid, columns, names);
    foreach_ptr(const Column, column, columns) {
        const Oid type = column->is_inherited ? InvalidOid : limiting_type(*column);
        if (!OidIsValid(type))
            continue;
        const Oid base = getBaseType(type);
        const Guess guess = table.guess(*column, base == INT2OID || base == INT4OID);
        const auto add_row = [&](const Key *key) {
            Row{}
                .add(ObjectIdGetDatum(relid))
                .add(Int16GetDatum(column->number))
                .add(ObjectIdGetDatum(type))
                .add(Int32GetDatum(key != nullptr ? key->place : 0), key != nullptr)
                .add(BoolGetDatum(guess.is_bare))
                .append_to_table(fcinfo);
        };
        if (guess.is_any_key || list_length(guess.keys) > KeyNames::most_keys) {
            add_row(nullptr);
        } else {
            foreach_ptr(const Key, key, guess.keys)
                add_row(key);
        }
    }
}

// One scan of pg_attribute, in which the columns of a relation come together.
void guess_at_columns(FunctionCallInfo fcinfo, const KeyNames &names)
{
    // The macro for the sizes multiplies ints. NOLINTNEXTLINE(bugprone-implicit-widening-*)
    MemoryContext memory =
        AllocSetContextCreate(CurrentMemoryContext, "lookalikes", ALLOCSET_DEFAULT_SIZES);
    MemoryContext caller = CurrentMemoryContext;
    Oid relid = InvalidOid;
    List *columns = NIL;
    const auto finish_table = [&] {
        CHECK_FOR_INTERRUPTS();
        add_guesses(fcinfo, relid, std::exchange(columns, NIL), names);
        MemoryContextReset(memory);
    };

    ScanKeyData keys[2];
    ScanKeyInit(&keys[0], Anum_pg_attribute_attrelid, BTGreaterEqualStrategyNumber, F_OIDGE,
                ObjectIdGetDatum(FirstNormalObjectId));
    ScanKeyInit(&keys[1], Anum_pg_attribute_attnum, BTGreaterStrategyNumber, F_INT2GT,
                Int16GetDatum(0));
    Relation catalog = table_open(AttributeRelationId, AccessShareLock);
    SysScanDesc scan =
        systable_beginscan(catalog, AttributeRelidNumIndexId, true, nullptr, 2, keys);
    while (HeapTuple row = systable_getnext(scan)) {
        const auto *form = reinterpret_cast<Form_pg_attribute>(GETSTRUCT(row));
        MemoryContextSwitchTo(memory);
        if (form->attrelid != relid)
            finish_table();
        relid = form->attrelid;
        if (!form->attisdropped)
            columns = lappend(columns, new (palloc(sizeof(Column))) Column{
                                           form->attnum, form->atttypid, form->atttypmod,
                                           form->attinhcount > 0, Words(NameStr(form->attname))});
        MemoryContextSwitchTo(caller);
    }
    finish_table();
    systable_endscan(scan);
    table_close(catalog, AccessShareLock);
    MemoryContextDelete(memory);
}

// The names are those of variables, which belong to no table.
void guess_at_names(FunctionCallInfo fcinfo, ArrayType *variables, const KeyNames &names)
{
    ArrayIterator elements = array_create_iterator(variables, 0, nullptr);
    Datum name = 0;
    for (bool is_null = false; array_iterate(elements, &name, &is_null);) {
        const Words words(is_null ? "" : TextDatumGetCString(name));
        List *keys = names.find(KeyNames::whole, words.all(), InvalidOid);
        for (int first = 0; keys == NIL && first < words.count(); ++first)
            keys = names.find_ending(words.part(first), InvalidOid);
        if (keys != NIL)
            Row{}
                .add(name)
                .add(Int32GetDatum(static_cast<Key *>(linitial(keys))->place))
                .append_to_table(fcinfo);
    }
}

} // namespace

SQL_FUNCTION(columns_named_like)
{
    begin_table(fcinfo);
    guess_at_columns(fcinfo, KeyNames(PG_GETARG_DATUM(0)));
    PG_RETURN_VOID();
}

SQL_FUNCTION(keys_named)
{
    begin_table(fcinfo);
    guess_at_names(fcinfo, PG_GETARG_ARRAYTYPE_P(0), KeyNames(PG_GETARG_DATUM(1)));
    PG_RETURN_VOID();
}

} // namespace snowflake
