/* The observer is linked into every program that is checked for races. It is not instrumented itself.
 *
 * It writes down what really happened: that the program started, that a second thread ran its code, that Archer
 * was active, and how many threads each parallel region had. `records.py` reads those lines. It also stands between
 * the OpenMP runtime and Archer, where it delays threads, so that tasks and locks change hands between runs.
 *
 * It makes system calls directly, because ThreadSanitizer takes some of libc's functions for synchronisation.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define RELAXED __ATOMIC_RELAXED

static const char *journal;
static char program[4096];
static unsigned seed, threads;
static __thread unsigned thread_number;

static char *append(char *at, const char *end, const char *text) {
    while (*text && at < end) *at++ = *text++;
    return at;
}

/* Appends the line "KIND COUNT OFFSET PATH" to the journal, with the numbers in hexadecimal. */
static void record(const char *kind, uint64_t count, uint64_t offset, const char *path) {
    char line[4200], *end = line + sizeof line - 1, *at = append(line, end, kind);
    for (int field = 0; field < 2; field++) {
        *at++ = ' ';
        for (int shift = 60; shift >= 0; shift -= 4)
            *at++ = "0123456789abcdef"[(field ? offset : count) >> shift & 15];
    }
    *at++ = ' ';
    at = append(at, end, path);
    *at++ = '\n';
    long file = syscall(SYS_openat, AT_FDCWD, journal, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
    syscall(SYS_write, file, line, at - line);
    syscall(SYS_close, file);
}

__attribute__((constructor(101))) static void start(void) {
    static const char refusal[] = "This program was built by `perflab races` and must not be timed. Build it again.\n";
    if (journal) return;
    if (!(journal = getenv("PERFLAB_RACES_JOURNAL"))) {
        syscall(SYS_write, 2, refusal, sizeof refusal - 1);
        syscall(SYS_exit_group, 70);
    }
    const char *number = getenv("PERFLAB_RACES_SEED");
    seed = number ? atoi(number) : 0;
    syscall(SYS_readlinkat, AT_FDCWD, "/proc/self/exe", program, sizeof program - 1);
    record("program", 0, 0, program);
}

__attribute__((destructor)) static void list_libraries(void) {
    for (struct link_map *map = _r_debug.r_map; map; map = map->l_next)
        if (*map->l_name) record("library", 0, 0, map->l_name);
}

/* Every instrumented function calls this as it begins, since the program is linked with --wrap. */
void __real___tsan_func_entry(void *caller);
void __wrap___tsan_func_entry(void *caller) {
    if (__builtin_expect(!thread_number, 0)) {
        thread_number = __atomic_add_fetch(&threads, 1, RELAXED);
        if (thread_number == 2) start(), record("threads", 2, 0, program);
    }
    __real___tsan_func_entry(caller);
}

/* This replaces ThreadSanitizer's version, which crashes in MPI_Init when UCX reads over its own list of buffers. */
ssize_t process_vm_readv(pid_t process, const void *local, unsigned long local_count, const void *remote,
                         unsigned long remote_count, unsigned long flags) {
    return syscall(SYS_process_vm_readv, process, local, local_count, remote, remote_count, flags);
}

/* Fortran's `print` and `write` hand a number's address to libgfortran, where the sanitizer would miss the read. */
void __tsan_read_range_pc(void *address, unsigned long size, void *code);
#define PRINTED(name) \
    void __real_##name(void *, void *, int) __attribute__((weak)); \
    void __wrap_##name(void *statement, void *value, int size) { \
        __tsan_read_range_pc(value, size, __builtin_return_address(0)); \
        __real_##name(statement, value, size); \
    }
PRINTED(_gfortran_transfer_integer_write)
PRINTED(_gfortran_transfer_real_write)
PRINTED(_gfortran_transfer_logical_write)

#ifdef ARCHER /* the path of its library */
#include <omp-tools.h>

enum { PLACES = 1 << 14, DELAYS_AT_A_PLACE = 24, LONGEST_DELAY = 3000 /* microseconds */, DEEPEST_WAIT = 256 };
enum { TASKWAIT_FLAG = 0x10, TASKWAIT_COMPLETE = 8 }; /* from OpenMP 5.1, which older headers lack */

/* What is known of one call of the OpenMP runtime in the program's code. */
static struct place {
    const void *code;
    uint64_t most;
    unsigned delays;
} places[PLACES];

static ompt_start_tool_result_t *archer;
static ompt_function_lookup_t runtime_lookup;
static ompt_get_parallel_info_t get_parallel_info;
static ompt_callback_t archers[64]; /* Archer's callbacks, by event */
static __thread const void *region_code;

/* The `taskwait depend` constructs that a thread is in. They nest, because a thread that waits runs other tasks. */
static __thread struct wait {
    ompt_data_t task, *parent;
} waits[DEEPEST_WAIT];
static __thread unsigned waiting;

static struct place *place_of(const void *code) {
    for (uintptr_t step = 0; code && step < PLACES; step++) {
        struct place *place = &places[((uintptr_t)code + step) % PLACES];
        const void *found = __atomic_load_n(&place->code, RELAXED);
        if (!found && __atomic_compare_exchange_n(&place->code, &found, code, 0, RELAXED, RELAXED)) return place;
        if (found == code) return place;
    }
    return NULL;
}

/* Records the first time that a place is reached, and the first time that its count is at least two. */
static void record_place(const char *kind, const void *code, uint64_t count) {
    struct place *place = place_of(code);
    struct link_map *map;
    Dl_info info;
    count = count < 2 ? 1 : 2;
    if (!place || __atomic_load_n(&place->most, RELAXED) >= count) return;
    __atomic_store_n(&place->most, count, RELAXED);
    if (dladdr1(code, &info, (void **)&map, RTLD_DL_LINKMAP))
        record(kind, count, (uintptr_t)code - map->l_addr - 1, *map->l_name ? map->l_name : program);
}

/* Sleeps at random on the first visits of a place. The seed 0 leaves the program its own timing. */
static void delay(const void *code) {
    static __thread uint64_t state;
    struct place *place = seed ? place_of(code) : NULL;
    if (!place || __atomic_load_n(&place->delays, RELAXED) >= DELAYS_AT_A_PLACE) return;
    __atomic_add_fetch(&place->delays, 1, RELAXED);
    uint64_t bits = (state += 0x9e3779b97f4a7c15) + ((uint64_t)seed << 32) + thread_number;
    for (int round = 0; round < 2; round++) bits = (bits ^ bits >> 31) * 0xd6e8feb86659fd93;
    struct timespec pause = {0, (bits >> 32) % LONGEST_DELAY * 1000};
    if (bits >> 63) syscall(SYS_nanosleep, &pause, NULL);
}

/* These functions hand out the next piece of a dynamic loop, or the next section. Without a delay, the first thread
 * to wake up would take them all. None has more than six arguments. `shim.py` has the same list. */
#define DELAYED(name) \
    long __real_##name(long, long, long, long, long, long) __attribute__((weak)); \
    long __wrap_##name(long a, long b, long c, long d, long e, long f) { \
        delay((char *)__builtin_return_address(0) + 1); \
        return __real_##name(a, b, c, d, e, f); \
    }
DELAYED(__kmpc_dispatch_next_4)
DELAYED(__kmpc_dispatch_next_4u)
DELAYED(__kmpc_dispatch_next_8)
DELAYED(__kmpc_dispatch_next_8u)
DELAYED(GOMP_sections_next)
DELAYED(GOMP_loop_nonmonotonic_dynamic_next)
DELAYED(GOMP_loop_nonmonotonic_guided_next)
DELAYED(GOMP_loop_maybe_nonmonotonic_runtime_next)

#define TELL_ARCHER(event, type, ...) \
    if (archers[ompt_callback_##event]) ((ompt_callback_##type##_t)archers[ompt_callback_##event])(__VA_ARGS__)

static int is_inside_a_team(void) {
    ompt_data_t *region;
    int size;
    for (int level = 0; get_parallel_info(level, &region, &size) == 2; level++)
        if (size > 1) return 1;
    return 0;
}

static void on_parallel_begin(ompt_data_t *task, const ompt_frame_t *frame, ompt_data_t *region, unsigned wanted,
                              int flags, const void *code) {
    /* A nested region normally gets one thread, and is checked as a part of the region around it. */
    region_code = is_inside_a_team() ? NULL : code;
    TELL_ARCHER(parallel_begin, parallel_begin, task, frame, region, wanted, flags, code);
}

static void on_implicit_task(ompt_scope_endpoint_t end, ompt_data_t *region, ompt_data_t *task, unsigned size,
                             unsigned index, int flags) {
    TELL_ARCHER(implicit_task, implicit_task, end, region, task, size, index, flags);
    if (end != ompt_scope_begin || flags & ompt_task_initial) return;
    if (index == 0) record_place("region", region_code, size);
    if (size > 1) delay(on_implicit_task);
}

static void on_work(ompt_work_t kind, ompt_scope_endpoint_t end, ompt_data_t *region, ompt_data_t *task,
                    uint64_t count, const void *code) {
    TELL_ARCHER(work, work, kind, end, region, task, count, code);
    /* With gfortran a loop can have the address of its region, so the two are kept a byte apart. */
    if (code && kind == ompt_work_loop && end == ompt_scope_begin) record_place("loop", (char *)code - 1, count);
    if (end == ompt_scope_end || kind != ompt_work_loop) delay(code);
}

static void on_task_create(ompt_data_t *parent, const ompt_frame_t *frame, ompt_data_t *task, int flags,
                           int has_dependences, const void *code) {
    TELL_ARCHER(task_create, task_create, parent, frame, task, flags, has_dependences, code);
    if (flags & TASKWAIT_FLAG && waiting++ < DEEPEST_WAIT) waits[waiting - 1] = (struct wait){*task, parent};
    delay(code);
}

static void on_task_schedule(ompt_data_t *prior, ompt_task_status_t status, ompt_data_t *next) {
    /* The Archer of LLVM 14 crashes at the end of `taskwait depend`. OpenMP defines that construct as an empty task
     * that runs at once, so Archer is told of such a task instead. */
    if (status == TASKWAIT_COMPLETE && waiting && --waiting < DEEPEST_WAIT) {
        struct wait *wait = &waits[waiting];
        TELL_ARCHER(task_schedule, task_schedule, wait->parent, ompt_task_switch, &wait->task);
        TELL_ARCHER(task_schedule, task_schedule, &wait->task, ompt_task_complete, wait->parent);
        return;
    }
    TELL_ARCHER(task_schedule, task_schedule, prior, status, next);
    if (status == ompt_task_switch) delay(on_task_schedule);
}

static void on_sync_region(ompt_sync_region_t kind, ompt_scope_endpoint_t end, ompt_data_t *region,
                           ompt_data_t *task, const void *code) {
    TELL_ARCHER(sync_region, sync_region, kind, end, region, task, code);
    /* A thread that waits for its tasks would otherwise run them all before another thread wakes up. */
    if (kind == ompt_sync_region_taskwait && end == ompt_scope_begin) delay(code);
}

static void on_mutex_acquire(ompt_mutex_t kind, unsigned hint, unsigned how, ompt_wait_id_t id, const void *code) {
    TELL_ARCHER(mutex_acquire, mutex_acquire, kind, hint, how, id, code);
    delay(code);
}

static const ompt_callback_t own[64] = {
    [ompt_callback_parallel_begin] = (ompt_callback_t)on_parallel_begin,
    [ompt_callback_implicit_task] = (ompt_callback_t)on_implicit_task,
    [ompt_callback_work] = (ompt_callback_t)on_work,
    [ompt_callback_task_create] = (ompt_callback_t)on_task_create,
    [ompt_callback_task_schedule] = (ompt_callback_t)on_task_schedule,
    [ompt_callback_sync_region] = (ompt_callback_t)on_sync_region,
    [ompt_callback_mutex_acquire] = (ompt_callback_t)on_mutex_acquire,
};

static ompt_set_result_t set_callback(ompt_callbacks_t event, ompt_callback_t callback) {
    if (event < 64 && own[event]) archers[event] = callback, callback = own[event];
    return ((ompt_set_callback_t)runtime_lookup("ompt_set_callback"))(event, callback);
}

static ompt_interface_fn_t lookup(const char *name) {
    ompt_interface_fn_t found = runtime_lookup(name);
    return found == runtime_lookup("ompt_set_callback") ? (ompt_interface_fn_t)set_callback : found;
}

static int initialize(ompt_function_lookup_t given, int device, ompt_data_t *data) {
    runtime_lookup = given;
    get_parallel_info = (ompt_get_parallel_info_t)given("ompt_get_parallel_info");
    for (int event = 0; event < 64; event++)
        if (own[event]) set_callback(event, NULL);
    if (!archer->initialize(lookup, device, &archer->tool_data)) return 0;
    record("archer", 0, 0, program);
    return 1;
}

static void finalize(ompt_data_t *data) { archer->finalize(&archer->tool_data); }

/* The OpenMP runtime looks for this function as it starts. */
ompt_start_tool_result_t *ompt_start_tool(unsigned version, const char *runtime) {
    static ompt_start_tool_result_t observer = {initialize, finalize, {0}};
    start();
    record("openmp", 0, 0, program);
    void *library = dlopen(ARCHER, RTLD_LAZY);
    __typeof__(ompt_start_tool) *start_archer = library ? dlsym(library, "ompt_start_tool") : NULL;
    archer = start_archer ? start_archer(version, runtime) : NULL;
    return archer ? &observer : NULL;
}
#endif
