#include "team.h"

#include "simd.h"

// Some tens of microseconds: longer than the gap between two jobs of one token, and far shorter
// than the time slice that a waiting thread would burn if its partner had lost its core.
#ifndef SPINS
#define SPINS 60000
#endif

// Shared by all threads. Fields that different threads write have a cache line each.
static struct {
  _Alignas(64) atomic_uint unclaimed;
  Work work;
  const void *job;
  unsigned units, threads;
  _Alignas(64) atomic_uint unfinished;
  atomic_bool leader_asleep;
  _Alignas(64) atomic_uint alarm;  // helpers sleep on this
  atomic_bool helpers_asleep;
} team;

static void sleep_while(atomic_uint *word, unsigned value) {
  __builtin_wasm_memory_atomic_wait32((int *)word, (int)value, -1);
}

static void wake_all(atomic_uint *word) { __builtin_wasm_memory_atomic_notify((int *)word, ~0u); }

static void wake_helpers(void) {
  if (!team.helpers_asleep) return;
  team.helpers_asleep = false;
  team.alarm++;
  wake_all(&team.alarm);
}

// Claims shrink as the job runs out: long runs stream well, short ones even out the finish.
static void work_until_all_claimed(void) {
  for (unsigned left = team.unclaimed; left;) {
    unsigned count = larger(1, left / (2 * team.threads));
    if (!atomic_compare_exchange_weak(&team.unclaimed, &left, left - count)) continue;
    // The job is read only after the claim, which keeps it from ending.
    size_t first = team.units - left;
    team.work(team.job, first, first + count);
    if ((team.unfinished -= count) == 0 && team.leader_asleep) wake_all(&team.unfinished);
    left = team.unclaimed;
  }
}

static void wait_until_finished(void) {
  for (int spin = 0; spin < SPINS; spin++)
    if (!team.unfinished) return;
  team.leader_asleep = true;
  for (unsigned left; (left = team.unfinished);) sleep_while(&team.unfinished, left);
  team.leader_asleep = false;
}

void team_share(Work work, const void *job, size_t units) {
  if (team.threads == 1 || units <= 1) {
    work(job, 0, units);
    return;
  }
  team.work = work;
  team.job = job;
  team.units = units;
  team.unfinished = units;
  team.unclaimed = units;
  wake_helpers();
  work_until_all_claimed();
  wait_until_finished();
}

// With as many units as threads each claim is one unit, and the barrier inside a unit keeps its
// thread from claiming another.
void team_gather(Work work, const void *job) { team_share(work, job, team.threads); }

// The stock code only ever sees private pools, so the real pool's barrier counter is free to
// record the last graph that was closed.
static bool is_closed(Pool *pool) { return pool->barrier_round == pool->graph_stamp; }

void team_open(Pool *pool) {
  team.threads = thread_count(pool);
  pool->poll = 0;  // between graphs, the cores belong to the sampler, Python and the page
}

void team_close(Pool *pool) {
  pool->barrier_round = pool->graph_stamp;
  wake_helpers();
}

void team_help(Pool *pool) {
  for (int spin = 0; !is_closed(pool); spin++) {
    if (team.unclaimed) {
      work_until_all_claimed();
      spin = 0;
    } else if (spin >= SPINS) {
      unsigned alarm = team.alarm;
      team.helpers_asleep = true;
      if (!team.unclaimed && !is_closed(pool)) sleep_while(&team.alarm, alarm);
      spin = 0;
    }
  }
}

// Replaces ggml_barrier, which spins for ever.
EXPORT(barrier) void team_barrier(Pool *pool) {
  static atomic_uint sleepers;
  unsigned threads = thread_count(pool), round = pool->barrier_round;
  if (threads == 1) return;
  if (++pool->barrier_arrived == threads) {
    pool->barrier_arrived = 0;
    pool->barrier_round++;
    if (sleepers) wake_all(&pool->barrier_round);
    return;
  }
  for (int spin = 0; spin < SPINS; spin++)
    if (pool->barrier_round != round) return;
  sleepers++;
  while (pool->barrier_round == round) sleep_while(&pool->barrier_round, round);
  sleepers--;
}
