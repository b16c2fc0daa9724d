// Puts Python into the sampler: logits go to it and come back edited, and tokens are reported.

import { handover } from "./handover.js";
import { address } from "./heap.js";

/**
 * @typedef {import("./heap.js").Pointer} Pointer
 *
 * @typedef {object} Shared The memory that logits travel through. See scores.js.
 * @property {Int32Array} turn
 * @property {Int32Array} scores
 * @property {boolean} watched Whether Python's thread notices a change of `turn` by itself.
 * @property {boolean} hasCore Whether it can run while the engine does.
 * @property {Int32Array} [coreWanted] Not zero while it needs one of the engine's cores.
 */

/** @param {import("../hooks.js").Engine} engine @returns {import("../hooks.js").Commands} */
export function addSampling({ plugin, config, heap, server, post }) {
  const { stock, replace, host } = plugin;
  /** @type {Shared | undefined} */
  let shared;
  let earlyOffers = 0;
  /** @type {(scores: Int32Array) => void} */
  let onScores = () => {};

  /** @param {Pointer} sampler @param {number} token @param {number} generated */
  function accept(sampler, token, generated) {
    const { request } = server;
    // Only the reply's sampler sees the prompt.
    if (request && !generated) request.sampler = sampler;
    else if (request && sampler === request.sampler) {
      request.edited = undefined;
      request.sampled++;
      request.force.shift();
      request.report("token", token);
    }
    stock.accept(sampler, token, generated);
  }
  replace("accept", accept);

  // The server's own chunks leave out the probabilities of a token that adds no text at once.
  /** @param {Pointer} owner @param {Pointer} output @param {Pointer} slot */
  function reportProbabilities(owner, output, slot) {
    // The output is {id, p, text, others}, and each of the others is {id, text, p}.
    const at = address(output);
    const [begin, end] = heap.words(at + 8 + 3 * heap.WORD, 2);
    const pairs = [[heap.ints(at)[0], heap.floats(at + 4)[0]]];
    for (let other = begin; other < end; other += 5 * heap.WORD) {
      pairs.push([heap.ints(other)[0], heap.floats(other + 4 * heap.WORD)[0]]);
    }
    server.request?.report("probabilities", JSON.stringify(pairs));
    return stock.processToken(owner, output, slot);
  }
  const useProbabilities = replace("processToken", reportProbabilities, false);
  server.onRequest.push(({ plan }) => useProbabilities(Boolean(plan.logprobs)));

  /** @param {Shared} to @param {import("./request.js").Request} request */
  function offer(to, request) {
    request.offered = true;
    handover.offer(to.turn, post.count);
    if (!to.watched) post("offer");
  }

  // With our kernels, Python gets ready while the logits are computed, and works on them while the
  // sampler lists its candidates. A draft model's logits are not for Python.
  host.awaitedLogits = () => {
    const { request } = server;
    const awaited = request?.sampled && request.plan.steer && !request.force.length;
    return shared && awaited && config.draft !== "model" ? shared.scores.length : 0;
  };
  host.logitsNear = () => {
    if (!(shared?.watched && shared.hasCore)) return;
    if (shared.coreWanted) Atomics.store(shared.coreWanted, 0, 1);
    handover.announce(shared.turn);
  };
  host.logitsReady = (/** @type {Pointer} */ logits) => {
    const { request } = server;
    const at = address(logits);
    if (!shared || !request || request.plan.masked || Number.isNaN(heap.floats(at)[0])) return;
    shared.scores.set(heap.ints(at, shared.scores.length));
    earlyOffers++;
    offer(shared, request);
  };

  /** @param {Pointer} sampler @param {Pointer} candidates */
  function applyBias(sampler, candidates) {
    const { request } = server;
    if (!request) return stock.applyBias(sampler, candidates);
    const [data, size] = heap.words(address(candidates), 2);
    const records = heap.ints(data, size * handover.RECORD);
    /** @param {Int32Array} scores */
    const finish = (scores) => {
      request.edited = scores;
      handover.scatter(scores, records);
      stock.applyBias(sampler, candidates);
    };

    if (Number.isNaN(heap.floats(data + 4)[0])) post("fatal", "the model's output was NaN");
    if (request.force.length) {
      const scores = new Float32Array(size).fill(-Infinity);
      scores[request.force[0]] = 0;
      return finish(new Int32Array(scores.buffer));
    }
    // Also when a grammar refused the first choice and samples again: processors run once.
    if (request.edited) return finish(request.edited);
    if (!request.plan.steer) return stock.applyBias(sampler, candidates);
    if (!shared) {
      const scores = new Int32Array(size);
      handover.gather(records, scores);
      return new Promise((resolve) => {
        onScores = resolve;
        post("scores", scores);
      }).then(finish);
    }
    if (!request.offered) {
      handover.gather(records, shared.scores);
      offer(shared, request);
    }
    request.offered = false;
    handover.collect(shared, records);
    request.edited = shared.scores;
    return stock.applyBias(sampler, candidates);
  }
  // Without shared memory the hook cannot block, so it suspends instead.
  const { Suspending } = /** @type {any} */ (WebAssembly);
  replace("applyBias", config.suspend ? new Suspending(applyBias) : applyBias);

  return {
    /** @param {Shared} ends */
    share(ends) {
      shared = ends;
      const { coreWanted } = ends;
      if (coreWanted) host.lendsACore = () => Atomics.load(coreWanted, 0) !== 0;
    },
    /** Python's answer to the event of the same name. @param {Int32Array} scores */
    scores: (scores) => onScores(scores),
    /** For tests, which could not otherwise tell the quick way from the other. */
    earlyOffers: () => earlyOffers,
  };
}
