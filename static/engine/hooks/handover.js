// The engine's side of passing logits to Python; ../scores.js is the other.
// The engine stands still until Python has answered, so this is written for latency.

export const handover = (() => {
  // A candidate is {int32 id, float logit, float p}. Logits are moved as bits, which is quicker.
  const RECORD = 3;
  const [MASKED] = new Int32Array(Float32Array.of(-Infinity).buffer);
  const [STATE, POSTED] = [0, 1];
  const [NEAR, OFFERED] = [1, 2];
  // Waking from sleep takes a tenth of a millisecond, which only a quick processor would notice.
  const SPIN_MS = navigator.hardwareConcurrency > 1 ? 1 : 0;

  /** @param {Int32Array} records @param {Int32Array} scores */
  function gather(records, scores) {
    const size = scores.length;
    for (let id = 0, at = 1; id < size; id++, at += RECORD) scores[id] = records[at];
  }

  /** Whether a grammar or a reasoning budget has ruled tokens out. @param {Int32Array} records */
  function isMasked(records) {
    const end = records.length;
    for (let at = 1; at < end; at += RECORD) if (records[at] === MASKED) return true;
    return false;
  }

  /** A mask stays on. @param {Int32Array} scores @param {Int32Array} records */
  function scatter(scores, records, mayBeMasked = true) {
    const size = scores.length;
    if (mayBeMasked) {
      for (let id = 0, at = 1; id < size; id++, at += RECORD) {
        if (records[at] !== MASKED) records[at] = scores[id];
      }
    } else for (let id = 0, at = 1; id < size; id++, at += RECORD) records[at] = scores[id];
  }

  /** Wakes Python's thread ahead of `offer`. @param {Int32Array} turn */
  function announce(turn) {
    Atomics.store(turn, STATE, NEAR);
    Atomics.notify(turn, STATE);
  }

  /** Says that the shared scores are filled.
   * @param {Int32Array} turn @param {number} posted how many events Python must hear first */
  function offer(turn, posted) {
    Atomics.store(turn, POSTED, posted);
    Atomics.store(turn, STATE, OFFERED);
    Atomics.notify(turn, STATE);
  }

  /** Waits for Python to edit the scores on offer, and writes them into `records`.
   * @param {{turn: Int32Array, scores: Int32Array}} shared @param {Int32Array} records */
  function collect({ turn, scores }, records) {
    const isOnOffer = () => Atomics.load(turn, STATE) === OFFERED;
    const mayBeMasked = !isOnOffer() || isMasked(records); // free only while Python is at work
    const until = performance.now() + SPIN_MS;
    while (isOnOffer() && performance.now() < until);
    while (isOnOffer()) Atomics.wait(turn, STATE, OFFERED);
    scatter(scores, records, mayBeMasked);
  }

  return { RECORD, gather, scatter, announce, offer, collect };
})();
