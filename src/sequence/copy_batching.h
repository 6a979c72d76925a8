// Letting COPY batch its rows under a default that calls a generator.
//
// COPY inserts row by row if a default calls any volatile function but nextval(), because that
// function might read the table. Our generators do not read it. Before COPY makes that test it
// simplifies the default, and that calls the generator's support function. The support function
// replaces the call with one of a *twin*: the same generator, declared STABLE, which cannot be
// called from SQL.
#pragma once

#include "sequence/call_site.h"

namespace snowflake
{

// The body of a support function. The twin is in that function's schema. It takes the generator's
// arguments, then the generator's OID, then a null of type internal.
Datum replace_by_twin(FunctionCallInfo fcinfo, const char *twin_name);

// The call site of a generator that takes `arguments` arguments, or of its twin. For a twin, this
// first makes the checks that the executor would have made on the generator.
CallSite &site_of_generator(FunctionCallInfo fcinfo, int arguments);

} // namespace snowflake
