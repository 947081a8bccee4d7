// Functions with frames of many shapes. They use no library and no pointer in data, so that they run on any system.
#define APART __attribute__((noinline))

static volatile int sink;

APART static int leaf(int n) { return n * 3 + sink; }

APART static int passes_on(int n) { return leaf(n + sink); }

APART static int recurses(int n) { return n == 0 ? leaf(n) : recurses(n - 1) * sink + passes_on(n); }

APART static int leaves_early(int n) {
  if (__builtin_expect(n & 1, 1)) return sink;
  return leaf(n) + leaf(n + 1);
}

APART static int grows(int n) {
  volatile int room[n + 1];
  room[n] = recurses(2);
  return room[n] + 1;
}

APART static int aligns(int n) {
  _Alignas(64) volatile int room[4];
  room[0] = passes_on(n);
  return room[0];
}

APART static int chooses(int n) {
  switch (n) {
    case 0: return leaf(n) + 1;
    case 1: return grows(3);
    case 2: return aligns(n) + 2;
    case 3: return recurses(3);
    case 4: return sink;
    default: return leaves_early(n) - 1;
  }
}

APART static int through(int (*volatile function)(int), int n) { return function(n); }

int start(void) {
  for (int n = 0; n < 7; ++n) sink = through(chooses, n) & 1;
  return sink;
}
