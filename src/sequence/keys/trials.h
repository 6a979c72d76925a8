// Running a stored expression on a key, where that runs nobody's code but PostgreSQL's.
#pragma once

#include "pg/compat.h"

namespace snowflake
{

// Whether a node is this column, or a domain's VALUE, and has a type that takes an ID as it is.
bool is_wide_key(const Node *node, AttrNumber column);

struct Trial {
    bool has_run = false;
    bool has_failed = false; // with an error
    // Of the results:
    int trues = 0;
    int falses = 0;
    int longest_text = 0;

    // Neighbouring keys are tried, so that a remainder does not depend on the time of the trial.
    static constexpr int keys = 16;

    // Runs an expression on the keys from `first` on, if it reads that wide key and no other
    // column, and has only built-in types and built-in immutable functions.
    static Trial of(Node *expression, AttrNumber column, int64 first);
};

} // namespace snowflake
