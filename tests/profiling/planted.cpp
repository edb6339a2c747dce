// Half of the time on two threads is serial, and in the other half only one thread can hold the lock.
// It uses TBB with -DWITH_TBB, and otherwise std::thread.
#include <cstdlib>
#include <ctime>
#include <mutex>
#include <thread>
#include <vector>
#ifdef WITH_TBB
#include <tbb/parallel_for.h>
#endif

static inline __attribute__((always_inline)) void work(double seconds) {
    volatile double x = 1;
    timespec t;
    for (double end = 0, now = 0; !end || now < end; end = end ? end : now + seconds) {
        for (int i = 0; i < 2000; i++) x = x * 1.0000001;
        clock_gettime(CLOCK_MONOTONIC, &t);
        now = t.tv_sec + t.tv_nsec / 1e9;
    }
}

namespace mesh {
template <typename Number> struct Reader {
    __attribute__((noinline)) void operator()(const std::vector<Number> &, double seconds) const { work(seconds); }
};
}  // namespace mesh

__attribute__((noinline)) void assemble(int threads) {
    static std::mutex lock;
    auto part = [threads](int) {
        std::lock_guard<std::mutex> held(lock);
        work(0.1 / threads);
    };
#ifdef WITH_TBB
    tbb::parallel_for(0, threads, part);
#else
    std::vector<std::thread> team;
    for (int member = 0; member < threads; member++) team.emplace_back(part, member);
    for (auto &member : team) member.join();
#endif
}

int main(int, char **argv) {
    mesh::Reader<float>()({}, 0.1);
    assemble(atoi(argv[1]));
}
