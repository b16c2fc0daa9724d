#include "team.h"

#include "simd.h"

// Longer than the gap between two jobs of one token, and far shorter than the time slice that a
// waiting thread would burn if its partner had lost its core.
static const double SPIN_MS = 0.1;

// When there are fewer free cores than threads, helping costs more than it gives. The leader keeps
// account of the time that it loses, and sends one helper to rest when that mounts up.
static const double TOLERATED_SHARE = 0.15;  // of all time
static const double TOLERATED_MS = 2;        // beyond that share
// The page drawing a frame is over in a moment; another program is not. So a rest starts short,
// and doubles for as long as the trouble comes straight back.
static const double SHORTEST_REST_MS = 4, LONGEST_REST_MS = 150, STRAIGHT_BACK_MS = 15;

// What is left of a job. One word, so that a claim is one atomic step.
typedef struct {
  _Alignas(8) uint32_t units;  // unclaimed
  uint16_t crew;               // the threads that may take part
  uint16_t parts;              // a claim takes one of this many parts of the units
} Offer;

typedef struct {
  unsigned rounds;
  double until;
} Spin;

typedef struct {
  _Alignas(64) atomic_uint rings;
  atomic_bool has_sleepers;
} Bell;

// Shared by all threads. Fields that different threads write have a cache line each.
static struct {
  _Alignas(64) _Atomic Offer offer;
  Work work;
  const void *job;
  unsigned end;
  _Alignas(64) atomic_uint unfinished;
  atomic_bool leader_asleep;
  Bell idle, resting;
} team;

// The leader's own.
static _Alignas(64) struct {
  unsigned threads, resting, last_crew;
  double lost_ms, lost_at, rest_ms, rest_ends_at;
} leader;

static bool has_work(Offer offer, unsigned index) { return offer.units && index < offer.crew; }

// Asks the clock only now and then, because that is a call into JavaScript.
static bool may_go_on(Spin *spin) {
  if (++spin->rounds % 512) return true;
  if (spin->rounds == 512) spin->until = milliseconds() + SPIN_MS;
  return milliseconds() < spin->until;
}

static void sleep_while(atomic_uint *word, unsigned value) {
  __builtin_wasm_memory_atomic_wait32((int *)word, (int)value, -1);
}

static void wake_all(atomic_uint *word) { __builtin_wasm_memory_atomic_notify((int *)word, ~0u); }

static bool ring(Bell *bell) {
  if (!bell->has_sleepers) return false;
  bell->has_sleepers = false;
  bell->rings++;
  wake_all(&bell->rings);
  return true;
}

// Claims shrink as the job runs out, which evens out the finish.
static void work_until_all_claimed(unsigned index) {
  for (Offer offer = team.offer; has_work(offer, index);) {
    unsigned count = larger(1, offer.units / offer.parts);
    Offer rest = {offer.units - count, offer.crew, offer.parts};
    if (!atomic_compare_exchange_weak(&team.offer, &offer, rest)) continue;
    // The job is read only after the claim, which keeps it from ending.
    size_t first = team.end - offer.units;
    team.work(team.job, first, first + count);
    if ((team.unfinished -= count) == 0 && team.leader_asleep) wake_all(&team.unfinished);
    offer = team.offer;
  }
}

static double wait_until_finished(void) {
  for (Spin spin = {}; may_go_on(&spin);)
    if (!team.unfinished) return 0;
  double start = milliseconds();
  team.leader_asleep = true;
  for (unsigned left; (left = team.unfinished);) sleep_while(&team.unfinished, left);
  team.leader_asleep = false;
  return SPIN_MS + milliseconds() - start;
}

// Returns the milliseconds lost to threads that were kept from running.
static double run(Work work, const void *job, unsigned end, Offer offer) {
  team.work = work;
  team.job = job;
  team.end = end;
  team.unfinished = offer.units;
  team.offer = offer;
  if (offer.crew > leader.last_crew) ring(&team.resting);
  leader.last_crew = offer.crew;
  // A helper that fell asleep between two jobs has most likely been spinning on the leader's core.
  double lost = ring(&team.idle) ? 1.5 * SPIN_MS : 0;
  work_until_all_claimed(0);
  return lost + wait_until_finished();
}

static void note_loss(double ms) {
  double now = milliseconds();
  leader.lost_ms += ms - TOLERATED_SHARE * (now - leader.lost_at);
  // The first loss after a good stretch starts a new account.
  if (leader.lost_ms < 0) leader.lost_ms = ms < TOLERATED_MS / 2 ? ms : TOLERATED_MS / 2;
  leader.lost_at = now;
  if (leader.lost_ms <= TOLERATED_MS) return;
  leader.lost_ms = 0;
  leader.resting = smaller(leader.resting + 1, leader.threads - 1);
  bool is_lasting = now < leader.rest_ends_at + leader.rest_ms + STRAIGHT_BACK_MS;
  leader.rest_ms = is_lasting ? 2 * leader.rest_ms : SHORTEST_REST_MS;
  if (leader.rest_ms > LONGEST_REST_MS) leader.rest_ms = LONGEST_REST_MS;
  leader.rest_ends_at = now + leader.rest_ms;
}

static unsigned choose_crew(void) {
  if (leader.resting && milliseconds() > leader.rest_ends_at) {
    leader.resting--;
    if (leader.resting) leader.rest_ends_at += leader.rest_ms;
  }
  unsigned absent = larger(leader.resting, lends_a_core());
  return leader.threads - smaller(absent, leader.threads - 1);
}

// Tells the helpers, which would otherwise spin a while on the core that is to be free.
static void work_alone(void) {
  if (leader.last_crew != 1) team.offer = (Offer){.crew = leader.last_crew = 1};
}

static void share(Work work, const void *job, size_t first, size_t end, unsigned parts_each) {
  unsigned crew = choose_crew();
  if (crew == 1) work_alone();
  if (crew == 1 || end - first <= 1) {
    work(job, first, end);
    return;
  }
  double lost = run(work, job, end, (Offer){end - first, crew, crew * parts_each});
  if (lost > 0) note_loss(lost);
}

void team_share(Work work, const void *job, size_t units) { share(work, job, 0, units, 4); }

void team_stream(Work work, const void *job, size_t first, size_t end) {
  share(work, job, first, end, 1);
}

// Each claim is one unit, and the barrier inside a unit keeps its thread from claiming another.
void team_gather(Work work, const void *job) {
  run(work, job, leader.threads, (Offer){leader.threads, leader.threads, leader.threads});
}

// The stock code only ever sees private pools, so the real pool's barrier counter is free to
// record the last graph that was closed.
static bool is_closed(Pool *pool) { return pool->barrier_round == pool->graph_stamp; }

void team_open(Pool *pool) {
  leader.threads = thread_count(pool);
  pool->poll = 0;  // between graphs, the cores belong to the sampler, Python and the page
  if (choose_crew() == 1) work_alone();
}

void team_close(Pool *pool) {
  pool->barrier_round = pool->graph_stamp;
  ring(&team.idle);
  ring(&team.resting);
}

void team_help(Pool *pool, unsigned index) {
  for (Spin spin = {}; !is_closed(pool);) {
    Offer offer = team.offer;
    bool rests = index >= offer.crew;
    if (has_work(offer, index)) {
      work_until_all_claimed(index);
    } else if (!rests && may_go_on(&spin)) {
      continue;
    } else {
      Bell *bell = rests ? &team.resting : &team.idle;
      unsigned rings = bell->rings;
      bell->has_sleepers = true;
      Offer latest = team.offer;
      if (latest.crew == offer.crew && !has_work(latest, index) && !is_closed(pool))
        sleep_while(&bell->rings, rings);
    }
    spin = (Spin){};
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
  for (Spin spin = {}; may_go_on(&spin);)
    if (pool->barrier_round != round) return;
  sleepers++;
  while (pool->barrier_round == round) sleep_while(&pool->barrier_round, round);
  sleepers--;
}
