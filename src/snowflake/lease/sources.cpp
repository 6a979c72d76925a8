// Asking the servers that this one was copied from for their worker ids.

#include "pg/clock.h"
#include "pg/wait.h"
#include "snowflake/lease/lease.h"
#include "snowflake/source.h"
#include "stores/access.h"

namespace snowflake
{
namespace
{

// On the heap and never on the stack, so that an error skips no destructor.
Inquiry *inquiry;

void begin(const List *sources, const char *application_name)
{
    const auto begin_inquiry = store_adapters().begin_inquiry;
    without_postgres([&] {
        std::vector<Question> questions;
        foreach_ptr(const Source, source, sources)
            questions.push_back(
                {source->conninfo, OidIsValid(source->subscription), source->must_use_password});
        inquiry = begin_inquiry(questions, application_name).release();
    });
}

// Neither an address nor a system identifier tells this server from a copy of it. But if a call has
// come back here, one of our own processes has the inquiry's name.
bool is_own_process(int pid, const char *application_name)
{
    pgstat_clear_backend_activity_snapshot();
    for (int index = pgstat_fetch_stat_numbackends(); index > 0; --index) {
        if (const PgBackendStatus &process = activity_at(index); process.st_procpid == pid)
            return strcmp(process.st_appname, application_name) == 0;
    }
    return false;
}

List *collect_answers(const List *sources, Millis patience, const char *application_name)
{
    const Uptime began = uptime();
    begin(sources, application_name);
    for (bool is_open = true; is_open && elapsed_since(began) < patience;) {
        without_postgres([&] { is_open = inquiry->advance(); });
        if (is_open)
            sleep_on_latch(Millis{1}, WaitFor::store);
    }

    List *answers = NIL;
    for (size_t index = 0; index < inquiry->responses().size(); ++index) {
        const Response &response = inquiry->responses()[index];
        auto *answer = new (palloc(sizeof(SourceAnswer))) SourceAnswer{
            static_cast<Source *>(list_nth(sources, static_cast<int>(response.question))),
            nullptr,
            !response.is_standby && !is_own_process(response.process, application_name),
            {parse_id(response.ids[0].c_str()), parse_id(response.ids[1].c_str()),
             parse_id(response.ids[2].c_str())}};
        without_postgres([&] { answer->address = keep_text(response.address); });
        answers = lappend(answers, answer);
    }
    return answers;
}

} // namespace

List *ask_sources(const List *sources, Millis patience)
{
    const Uptime began = uptime();
    if (store_adapters().begin_inquiry == nullptr)
        return NIL;
    uint64 token = 0;
    if (!pg_strong_random(&token, sizeof token))
        elog(ERROR, "could not generate a random number");

    List *volatile answers = NIL;
    PG_TRY();
    {
        answers = collect_answers(
            sources, patience - elapsed_since(began),
            psprintf("pg_snowflake %016llx", static_cast<unsigned long long>(token)));
    }
    PG_FINALLY();
    {
        delete std::exchange(inquiry, nullptr);
    }
    PG_END_TRY();
    return answers;
}

} // namespace snowflake
