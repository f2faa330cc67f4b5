// Assertions on the status and the message of a call.
#include <jphast.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// Exits unless `call` returns `expected` and the last error message contains `message`.
#define EXPECT_ERROR(call, expected, message) expect_status(call, expected, message, __FILE__, __LINE__)
#define EXPECT_OK(call) expect_status(call, JPHAST_OK, "", __FILE__, __LINE__)

static void expect_status(jphast_status actual, jphast_status expected, const char *message, const char *path,
                          int line) {
  if (actual == expected && strstr(jphast_last_error(), message)) return;
  fprintf(stderr, "%s:%d: got status %d and \"%s\", expected %d and \"%s\"\n", path, line, actual, jphast_last_error(),
          expected, message);
  exit(1);
}
