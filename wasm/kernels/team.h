// Shares work between the engine's threads.
//
// One thread leads: it walks the graph and posts jobs. The others help with whatever is
// unclaimed. A job ends when its units are done, not when every thread has shown up, so a thread
// that lost its core holds nobody back unless it is in the middle of a unit.
#pragma once

#include "ggml.h"

// Does units [first, end) of a job.
typedef void (*Work)(const void *job, size_t first, size_t end);

// Brackets one graph, on the leader.
void team_open(Pool *pool);
void team_close(Pool *pool);

// Returns once all units are done, by whichever threads were free.
void team_share(Work work, const void *job, size_t units);

// The same for units [first, end), in long runs of neighbours: for work limited by reading memory.
void team_stream(Work work, const void *job, size_t first, size_t end);

// Runs one unit for each thread, all at the same time. Units may meet at `team_barrier`.
void team_gather(Work work, const void *job);

// Works on the leader's jobs until the graph is closed.
void team_help(Pool *pool, unsigned index);

static inline unsigned thread_count(Pool *pool) { return pool->graph_stamp & 0xFFFF; }
