// Letting COPY batch its rows under a default that calls a generator.
//
// COPY inserts row by row if a default is volatile through anything but a sequence, because such a
// default might read the table. Ours do not. COPY applies that test after it has simplified the
// default, which asks the function's support function. So that puts a *twin* in the call's place:
// the same generator, declared STABLE, and out of SQL's reach.
#pragma once

#include "server/call_site.h"

namespace snowflake
{

// The body of a support function. The twin is in that function's schema. It takes the generator's
// arguments, then the generator's OID, then a null of type internal.
Datum replace_by_twin(FunctionCallInfo fcinfo, const char *twin_name);

// The site of a generator with so many arguments, or of its twin. For a twin, it first makes the
// checks that the executor would have made on the generator.
CallSite &site_of_generator(FunctionCallInfo fcinfo, int arguments);

} // namespace snowflake
