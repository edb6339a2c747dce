// Prints what it hears, aborts when it is misused, and writes a file in the form of simple-kernel-timer.
// A kernel takes a second on rank 0 and two on rank 1, and a region takes five.
#include <assert.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int running, depth;
static char kernel[100], region[100];

void kokkosp_init_library(int position, uint64_t version, uint32_t devices, void *details) {
  assert(!running++);
  puts("init");
}
void kokkosp_push_profile_region(const char *name) {
  assert(running && ++depth);
  printf("push %s\n", strcpy(region, name));
}
void kokkosp_pop_profile_region(void) {
  assert(running && depth--);
  puts("pop");
}
void kokkosp_begin_parallel_for(const char *name, uint32_t device, uint64_t *id) {
  assert(running);
  printf("for %s\n", strcpy(kernel, name));
}

static void record(FILE *file, const char *name, double seconds, uint32_t kind) {
  uint32_t lengths[] = {strlen(name) + 32, strlen(name)};
  struct __attribute__((packed)) { uint64_t calls; double seconds, squares; uint32_t kind; } figures = {1, seconds, 0, kind};
  fwrite(lengths, sizeof lengths, 1, file);
  fputs(name, file);
  fwrite(&figures, sizeof figures, 1, file);
}

void kokkosp_finalize_library(void) {
  assert(running-- && !depth);
  puts("finalize");
  if (!getenv("KOKKOS_TOOLS_TIMER_BINARY")) return;
  char host[100], name[200];
  double whole = 10;
  gethostname(host, sizeof host);
  sprintf(name, "%s-%d.dat", host, getpid());
  FILE *file = fopen(name, "w");
  fwrite(&whole, sizeof whole, 1, file);
  record(file, kernel, 1 + (getenv("PMI_RANK") ? atoi(getenv("PMI_RANK")) : 0), 0);
  record(file, region, 5, 3);
  fclose(file);
  printf("KokkosP: Kernel timing written to %s/%s \n", getcwd(NULL, 0), name);
}
