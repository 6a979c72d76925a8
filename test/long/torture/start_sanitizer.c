// Starts a preloaded AddressSanitizer before any other library. Link it with -z initfirst.
//
// Otherwise the first malloc() starts it. In Debian's PostgreSQL that is a library's constructor
// within bindtextdomain(), whose lock the start-up then corrupts, and the server hangs.
void __asan_init(void);

__attribute__((constructor)) static void start(void)
{
    __asan_init();
}
