// A library that Python can load, and also a program.
#include <Kokkos_Core.hpp>

extern "C" {
void start() { Kokkos::initialize(); }
void stop() { Kokkos::finalize(); }
void stop_after_python() { std::atexit(stop); }
void work() {
  Kokkos::Profiling::pushRegion("solve");
  Kokkos::parallel_for("axpy", 1, [](int) {});
  Kokkos::Profiling::popRegion();
}
}

int main(int count, char **words) {
  const std::string how = count > 1 ? words[1] : "";
  start();
  work();
  if (how != "unfinished") stop();
  return how == "failing";
}
