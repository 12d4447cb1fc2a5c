/* Preloaded into a program, to which it shows the clock and the disk that the folder FAULTY_MACHINE describes. */
#define _GNU_SOURCE
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

/* Each setting is the target of a link, which is read in one call. `value` stays empty if there is none. */
static void setting(const char *name, char value[PATH_MAX]) {
  char link[PATH_MAX];
  int before = errno;
  snprintf(link, sizeof link, "%s/%s", getenv("FAULTY_MACHINE"), name);
  ssize_t length = readlink(link, value, PATH_MAX - 1);
  value[length < 0 ? 0 : length] = 0;
  errno = before;
}

int clock_gettime(clockid_t clock, struct timespec *time) {
  int result = syscall(SYS_clock_gettime, clock, time);
  if (result == 0 && clock == CLOCK_REALTIME) {
    char seconds[PATH_MAX];
    setting("clock", seconds);
    time->tv_sec += atol(seconds);
  }
  return result;
}

static int is_on_full_disk(int file) {
  char folder[PATH_MAX], link[64], path[PATH_MAX] = "";
  setting("full", folder);
  snprintf(link, sizeof link, "/proc/self/fd/%d", file);
  if (!*folder || readlink(link, path, PATH_MAX - 1) < 0 || strncmp(path, folder, strlen(folder))) return 0;
  errno = ENOSPC;
  return 1;
}

ssize_t write(int file, const void *bytes, size_t count) {
  return is_on_full_disk(file) ? -1 : syscall(SYS_write, file, bytes, count);
}

ssize_t pwrite64(int file, const void *bytes, size_t count, off64_t offset) {
  return is_on_full_disk(file) ? -1 : syscall(SYS_pwrite64, file, bytes, count, offset);
}

ssize_t pwrite(int file, const void *bytes, size_t count, off_t offset) {
  return pwrite64(file, bytes, count, offset);
}
