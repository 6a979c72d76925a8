// The types that columns will have once the keys are widened.
#pragma once

#include "pg/compat.h"

extern "C" {
#include "utils/jsonb.h"
}

namespace snowflake
{

// Reads a plan's `new_types`, which src/sql/widening/records.sql describes. With a null map, every
// column keeps its type.
class NewTypes
{
public:
    explicit NewTypes(Jsonb *map) : map_(map) {}

    // InvalidOid for a column that keeps its type.
    Oid of_column(Oid relid, AttrNumber number) const;

    // Whether `type` is a domain whose name will pass to a copy over bigint.
    bool replaces_domain(Oid type) const;

private:
    Oid find(const char *key) const;

    Jsonb *map_;
};

} // namespace snowflake
