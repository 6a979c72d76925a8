// What the checks of definitions and of function bodies share: parsing for tables that are not wide
// yet, without running any code of the application.
#pragma once

#include "pg/compat.h"

namespace snowflake
{

// The types that columns will have once the keys are widened.
struct NewTypes {
    Jsonb *map; // a plan's `new_types`: see records.once.sql. If null, every column keeps its type.

    // InvalidOid for a column that keeps its type.
    Oid of_column(Oid relid, AttrNumber number) const;

    // The same for a column that the parser has resolved.
    Oid of_resolved(ParseState *state, Node *column, int levels_up = 0) const;

    // Whether `type` is a domain whose name will pass to a copy over bigint.
    bool replaces_domain(Oid type) const;

    Oid find(const char *key) const;
};

// A conversion to smallint or integer.
struct NarrowCast {
    Node *argument;
    Oid result;
    int location; // of its "::" in the definition, or -1 if the parser has added it

    static std::optional<NarrowCast> of(Node *node)
    {
        NarrowCast cast{};
        if (IsA(node, RelabelType)) {
            const RelabelType *relabel = castNode(RelabelType, node);
            cast = {reinterpret_cast<Node *>(relabel->arg), relabel->resulttype, relabel->location};
        } else if (IsA(node, CoerceViaIO)) {
            const CoerceViaIO *input = castNode(CoerceViaIO, node);
            cast = {reinterpret_cast<Node *>(input->arg), input->resulttype, input->location};
        } else if (IsA(node, FuncExpr)) {
            if (const FuncExpr *call = castNode(FuncExpr, node);
                call->funcformat == COERCE_EXPLICIT_CAST ||
                call->funcformat == COERCE_IMPLICIT_CAST)
                cast = {static_cast<Node *>(linitial(call->args)), call->funcresulttype,
                        call->location};
        }
        if (cast.result != INT2OID && cast.result != INT4OID)
            return std::nullopt;
        return cast;
    }
};

// Replaces each literal of a raw parse tree by a null, which parses alike. Reading the literal
// would run the checks of any domain within its type, and those may be another role's code.
// Unless it is null, `context` points to a list that gets a copy of each literal.
bool drop_literals(Node *node, void *context);

// Whether a raw statement reads or writes rows, and so is no utility command.
bool is_query(Node *node);

Datum oid_array(const List *oids);

} // namespace snowflake
