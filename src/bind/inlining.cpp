#include "bind/inlining.h"

#include "bind/replacements.h"
#include "bind/serve.h"
#include "core/text.h"
#include "pg/catalog.h"

namespace snowflake
{
namespace
{

// A word in a function's body, and the call that is served where that word matters.
constexpr std::pair<std::string_view, Oid> words[] = {
    {"nextval", F_NEXTVAL},
    {"currval", F_CURRVAL},
    {"lastval", F_LASTVAL},
    {"setval", F_SETVAL_REGCLASS_INT8},
    {"last_value", F_PG_SEQUENCE_LAST_VALUE},
    {"pg_sequences", F_PG_SEQUENCE_LAST_VALUE},
    {"pg_sequence_last_value", F_PG_SEQUENCE_LAST_VALUE},
    {"pg_get_sequence_data", F_PG_SEQUENCE_LAST_VALUE},
};

using Words = std::bitset<std::size(words)>;

void add_word(std::string_view word, Words &found)
{
    for (size_t index = 0; index < found.size(); ++index)
        found[index] = found[index] || equals_ignoring_case(word, words[index].first);
}

bool is_part_of_name(char c)
{
    return c == '_' || IS_HIGHBIT_SET(c) || isalnum(c) != 0;
}

Words words_in_text(std::string_view text)
{
    Words found;
    for (auto begin = text.begin(); begin != text.end();) {
        const auto end = std::find_if_not(begin, text.end(), is_part_of_name);
        add_word(text.substr(begin - text.begin(), end - begin), found);
        begin = std::find_if(end, text.end(), is_part_of_name);
    }
    return found;
}

bool add_words_in_tree(Node *node, void *context)
{
    auto &found = *static_cast<Words *>(context);
    if (node == nullptr)
        return false;
    if (IsA(node, Query))
        return query_tree_walker(castNode(Query, node), tree_callback(add_words_in_tree), context,
                                 QTW_EXAMINE_RTES_BEFORE);
    if (IsA(node, RangeTblEntry)) {
        const RangeTblEntry *entry = castNode(RangeTblEntry, node);
        if (entry->relkind == RELKIND_SEQUENCE)
            add_word("last_value", found);
        else if (entry->relkind == RELKIND_VIEW && entry->relid < FirstNormalObjectId)
            add_word(get_rel_name(entry->relid), found);
        return false;
    }
    if (IsA(node, FuncExpr) && castNode(FuncExpr, node)->funcid < FirstNormalObjectId)
        add_word(get_func_name(castNode(FuncExpr, node)->funcid), found);
    return expression_tree_walker(node, tree_callback(add_words_in_tree), context);
}

Words words_in(HeapTuple function)
{
    bool is_null = false;
    const Datum tree = SysCacheGetAttr(PROCOID, function, Anum_pg_proc_prosqlbody, &is_null);
    if (is_null)
        return words_in_text(source_of(function));
    Words found;
    add_words_in_tree(static_cast<Node *>(stringToNode(TextDatumGetCString(tree))), &found);
    return found;
}

// The planner inlines no body that is more volatile than its function is declared to be, except
// that of a function which returns a set.
bool may_inline_volatile_body(HeapTuple function)
{
    const auto *definition = reinterpret_cast<Form_pg_proc>(GETSTRUCT(function));
    return definition->prolang == SQLlanguageId &&
           (definition->provolatile == PROVOLATILE_VOLATILE) != definition->proretset;
}

Words words_that_inlining_hides(Oid function)
{
    HeapTuple row = SearchSysCache1(PROCOID, ObjectIdGetDatum(function));
    if (!HeapTupleIsValid(row))
        return {};
    const Words result = may_inline_volatile_body(row) ? words_in(row) : Words{};
    ReleaseSysCache(row);
    return result;
}

} // namespace

// The last answer is kept, because every statement asks about each function that it calls, and that
// includes the generators and the replacements.
bool must_not_be_inlined(Oid function)
{
    static CachedForLast<Words> hidden;
    const Words found = may_have_replacements()
                            ? hidden.get(function, function_changes, words_that_inlining_hides)
                            : Words{};
    for (size_t index = 0; found.any() && index < found.size(); ++index) {
        if (found[index] && is_served(words[index].second, InvalidOid))
            return true;
    }
    return false;
}

} // namespace snowflake
