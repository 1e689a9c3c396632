/* What Debian's libstdc++.a expects of glibc and musl lacks. Linked together, they stand in for Alpine's libstdc++. */
void abort(void);

void *__dso_handle;
char __libc_single_threaded;

/* Skips the destructors of thread-local objects. */
int __cxa_thread_atexit_impl(void) { return 0; }

/* Bun calls none of these. */
void _dl_find_object(void) { abort(); }
void arc4random(void) { abort(); }
void __strftime_l(void) { abort(); }
