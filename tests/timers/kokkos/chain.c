// Loads and starts the last library of the list itself, and passes kernels on to it, but no regions.
#include <dlfcn.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

static void *next;

void kokkosp_init_library(int position, uint64_t version, uint32_t devices, void *details) {
  next = dlopen(strrchr(getenv("KOKKOS_TOOLS_LIBS"), ';') + 1, RTLD_NOW | RTLD_GLOBAL);
  ((typeof(&kokkosp_init_library))dlsym(next, __func__))(position + 1, version, devices, details);
}
void kokkosp_begin_parallel_for(const char *name, uint32_t device, uint64_t *id) {
  ((typeof(&kokkosp_begin_parallel_for))dlsym(next, __func__))(name, device, id);
}
void kokkosp_finalize_library(void) { ((void (*)(void))dlsym(next, __func__))(); }
