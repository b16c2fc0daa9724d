// Runs inside wllama's worker, ahead of the plug-in. It adds what wllama lacks (the tokenizer,
// token-exact prompts, logits and KV state) and answers the commands that bridge.js sends.

/** @type {any} */ (self).llamatabEngineReady = (/** @type {any} */ plugin) => {
  const worker = /** @type {any} */ (self);
  const { memory, is64, stock, replace } = plugin;
  const WORD = is64 ? 8 : 4;
  const LONG_STRING = 0x80; // the flag in the last byte of a libc++ string
  const DRAFT_SIMPLE = 1; // of enum common_speculative_type
  const EMBEDDING_FORMAT_AT = 5 * WORD + 12; // server_task_result_embd::res_type
  const { llamatabConfig: config, llamatabHandover: handover } = worker;

  /** @typedef {number | bigint} Pointer */
  const word = (/** @type {number} */ value) => (is64 ? BigInt(value) : value);
  const address = (/** @type {Pointer} */ pointer) =>
    typeof pointer === "bigint" ? Number(pointer) : pointer >>> 0;
  let posted = 0;
  const post = (/** @type {string} */ event, /** @type {unknown} */ value = undefined) =>
    worker.postMessage({ llamatab: event, value, number: ++posted });

  /** @param {number} at @param {number} count */
  function readWords(at, count) {
    if (is64) return Array.from(new BigUint64Array(memory.buffer, at, count), Number);
    return Array.from(new Uint32Array(memory.buffer, at, count));
  }

  /** @param {number} at @param {number[]} values */
  function writeWords(at, values) {
    if (is64) new BigUint64Array(memory.buffer, at).set(values.map(BigInt));
    else new Uint32Array(memory.buffer, at).set(values);
  }

  /** @template T @param {number} size @param {(at: number) => T} use */
  function withMemory(size, use) {
    const at = address(stock.malloc(word(size)));
    if (!at) throw new Error(`the engine cannot allocate ${size} bytes`);
    try {
      return use(at);
    } finally {
      stock.free(word(at));
    }
  }

  /** The text tokens of a `server_tokens`. @param {Pointer} list */
  function readTokens(list) {
    return withMemory(3 * WORD, (vector) => {
      stock.textTokens(word(vector), list);
      const [begin, end] = readWords(vector, 2);
      const tokens = new Int32Array(memory.buffer, begin, (end - begin) / 4).slice();
      stock.free(word(begin));
      return tokens;
    });
  }

  /** @param {Pointer} list @param {ArrayLike<number>} tokens */
  function appendTokens(list, tokens) {
    withMemory(3 * WORD + 4 * tokens.length, (vector) => {
      const begin = vector + 3 * WORD;
      const end = begin + 4 * tokens.length;
      new Int32Array(memory.buffer, begin).set(tokens);
      writeWords(vector, [begin, end, end]);
      stock.insertTokens(list, word(vector));
    });
  }

  /** The engine's objects, noted as they pass through the hooks. @type {Record<string, any>} */
  const seen = {};

  /**
   * What the current request wants. It travels beside the prompt, so no text can imitate it.
   * `masked` says that the sampler may rule tokens out before Python is to see them.
   * @type {{prompt?: number[], append?: number[], force?: number[], steer?: boolean,
   *         masked?: boolean, measure?: boolean}}
   */
  let plan = {};
  /** The last scores that Python returned, as bits; null once their token has been accepted. */
  let edited = /** @type {Int32Array | null} */ (null);
  /**
   * @typedef {object} Shared
   * @property {Int32Array} turn
   * @property {Int32Array} scores
   * @property {boolean} watched Whether Python's thread notices a change of `turn` by itself.
   * @property {boolean} hasCore Whether it can run while the engine does.
   * @property {Int32Array} [coreWanted] Not zero while it needs one of the engine's cores.
   */
  /** @type {Shared | null} */
  let shared = null;
  /** Whether Python has been given the logits that the sampler will ask about. */
  let offered = false;
  /** Whether the prompt is done, so that any logits computed are sure to be sampled from. */
  let decoding = false;
  let earlyOffers = 0;
  /** @type {(scores: Int32Array) => void} */
  let onScores = () => {};

  replace("tokenize", (/** @type {Pointer} */ vocab, /** @type {unknown[]} */ ...rest) => {
    seen.vocab ??= plan.measure ? vocab : undefined;
    return stock.tokenize(vocab, ...rest);
  });

  replace("validatePrompt", (/** @type {Pointer} */ list, /** @type {Pointer} */ context) => {
    seen.context = context;
    if (plan.prompt) {
      stock.keepFirst(list, word(0));
      appendTokens(list, plan.prompt);
    }
    const tokens = readTokens(list);
    if (plan.append) appendTokens(list, plan.append);
    post("prompt", { tokens, length: stock.nextPosition(list, -1n) });
    return plan.measure ? 0 : stock.validatePrompt(list, context);
  });

  replace("commonPrefix", (/** @type {Pointer} */ cached, /** @type {Pointer} */ wanted) => {
    seen.cachedTokens = cached;
    const length = stock.commonPrefix(cached, wanted);
    post("cached", address(length));
    return length;
  });

  // The server would keep up to 8 GiB of old KV state in a 4 GiB heap. Ours goes to disk.
  replace("savePrompt", (/** @type {Pointer} */ slot) => {
    seen.slot = slot;
    return 0;
  });

  // wllama loads a draft model but leaves the first setting, the list of methods, at "none".
  if (config.draft) {
    replace("copyDraftSettings", (/** @type {Pointer} */ copy, /** @type {Pointer} */ original) => {
      const result = stock.copyDraftSettings(copy, original);
      const [methods] = readWords(address(copy), 1);
      new Int32Array(memory.buffer, methods)[0] = DRAFT_SIMPLE;
      return result;
    });
  }

  // In OpenAI's format, a model without pooling would give only its first token's vector.
  replace("formatEmbedding", (/** @type {Pointer} */ json, /** @type {Pointer} */ result) => {
    new Int32Array(memory.buffer, address(result) + EMBEDDING_FORMAT_AT)[0] = 0;
    stock.formatEmbedding(json, result);
  });

  // Each step returns one result, so an empty opening one would delay every token by a step.
  replace("sendPartial", (/** @type {unknown[]} */ ...args) => {
    const opening = args[4];
    if (!opening) stock.sendPartial(...args);
  });

  /** @param {Pointer} sampler @param {number} token @param {number} generated */
  function accept(sampler, token, generated) {
    // Only the reply's sampler sees the prompt; a draft model has a sampler of its own.
    if (!generated) seen.sampler = sampler;
    else if (sampler === seen.sampler) {
      edited = null;
      decoding = true;
      plan.force?.shift();
      post("token", token);
    }
    stock.accept(sampler, token, generated);
  }
  replace("accept", accept);

  /** @param {Pointer} first */
  const isNotANumber = (first) =>
    Number.isNaN(new Float32Array(memory.buffer, address(first), 1)[0]);

  /** @param {Shared} to */
  function offer(to) {
    offered = true;
    handover.offer(to.turn, posted);
    if (!to.watched) post("offer");
  }

  // With our kernels, Python gets ready while the logits are computed, and works on them while the
  // sampler lists its candidates. A draft model's logits are not for Python.
  plugin.host.awaitedLogits = () =>
    shared && decoding && plan.steer && !plan.force?.length && !config.draft
      ? shared.scores.length
      : 0;
  plugin.host.logitsNear = () => {
    if (!(shared?.watched && shared.hasCore)) return;
    if (shared.coreWanted) Atomics.store(shared.coreWanted, 0, 1);
    handover.announce(shared.turn);
  };
  plugin.host.logitsReady = (/** @type {Pointer} */ logits) => {
    if (!shared || plan.masked || isNotANumber(logits)) return;
    shared.scores.set(new Int32Array(memory.buffer, address(logits), shared.scores.length));
    earlyOffers++;
    offer(shared);
  };

  /** @param {Pointer} sampler @param {Pointer} candidates */
  function applyBias(sampler, candidates) {
    const [data, size] = readWords(address(candidates), 2);
    const records = new Int32Array(memory.buffer, data, size * handover.RECORD);
    /** @param {Int32Array} scores */
    const finish = (scores) => {
      edited = scores;
      handover.scatter(scores, records);
      stock.applyBias(sampler, candidates);
    };

    if (isNotANumber(data + 4)) post("nan");
    if (plan.force?.length) {
      const scores = new Float32Array(size).fill(-Infinity);
      scores[plan.force[0]] = 0;
      return finish(new Int32Array(scores.buffer));
    }
    if (!plan.steer) return stock.applyBias(sampler, candidates);
    // A grammar refused the first choice and the token is sampled again: processors run once.
    if (edited) return finish(edited);
    if (!shared) {
      const scores = new Int32Array(size);
      handover.gather(records, scores);
      return new Promise((resolve) => {
        onScores = resolve;
        post("scores", scores);
      }).then(finish);
    }
    if (!offered) {
      handover.gather(records, shared.scores);
      offer(shared);
    }
    offered = false;
    handover.collect(shared, records);
    edited = shared.scores;
    return stock.applyBias(sampler, candidates);
  }
  // Without shared memory the hook cannot block, so it suspends instead.
  const { Suspending } = /** @type {any} */ (WebAssembly);
  replace("applyBias", config.suspend ? new Suspending(applyBias) : applyBias);

  /** The bytes of a libc++ string, which holds short text in itself. @param {number} at */
  function stringBytes(at) {
    const last = new Uint8Array(memory.buffer, at + 3 * WORD - 1, 1)[0];
    const [data, size] = last & LONG_STRING ? readWords(at, 2) : [at, last];
    return new Uint8Array(memory.buffer, data, size).slice();
  }

  // A token can be half a character, and the server's JSON writer throws on that.
  const decoder = new TextDecoder("utf-8", { ignoreBOM: true });
  /** @param {Pointer} writer @param {Pointer} string @param {number} asciiOnly */
  function writeJsonString(writer, string, asciiOnly) {
    const given = stringBytes(address(string));
    if (given.every((byte) => byte < 0x80)) return stock.writeJsonString(writer, string, asciiOnly);
    const mended = new TextEncoder().encode(decoder.decode(given));
    return withMemory(3 * WORD + mended.length, (at) => {
      writeWords(at, [at + 3 * WORD, mended.length, 0]);
      const bytes = new Uint8Array(memory.buffer, at);
      bytes[3 * WORD - 1] = LONG_STRING;
      bytes.set(mended, 3 * WORD);
      stock.writeJsonString(writer, word(at), asciiOnly);
    });
  }
  replace("writeJsonString", writeJsonString);

  /** @type {Record<string, (argument: any) => unknown>} */
  const commands = {
    plan(wanted) {
      plan = wanted;
      offered = decoding = false;
      edited = null;
    },
    /** @param {Shared} ends */
    share(ends) {
      shared = ends;
      const { coreWanted } = ends;
      if (coreWanted) plugin.host.lendsACore = () => Atomics.load(coreWanted, 0) !== 0;
    },
    /** For tests, which could not otherwise tell the quick way from the other. */
    earlyOffers: () => earlyOffers,
    kernels: () => plugin.report(),
    /** @param {number} size */
    vocab(size) {
      const ids = Array.from({ length: size }, (_, id) => id);
      const pieces = ids.map((id) => stringBytes(address(stock.piece(seen.vocab, id))));
      const ends = new Int32Array(size);
      const bytes = new Uint8Array(pieces.reduce((sum, piece) => sum + piece.length, 0));
      for (let id = 0, end = 0; id < size; id++) {
        bytes.set(pieces[id], end);
        end += pieces[id].length;
        ends[id] = end;
      }
      return { bytes, ends, special: ids.filter((id) => stock.isControl(seen.vocab, id)) };
    },
    tokenize({ text, addSpecial, parseSpecial }) {
      const bytes = new TextEncoder().encode(text);
      /** @param {number} room @returns {Int32Array} */
      const attempt = (room) =>
        withMemory(4 * room + bytes.length, (out) => {
          const at = out + 4 * room;
          new Uint8Array(memory.buffer, at).set(bytes);
          const args = [word(at), bytes.length, word(out), room, addSpecial, parseSpecial];
          const count = stock.tokenize(seen.vocab, ...args);
          return count < 0 ? attempt(-count) : new Int32Array(memory.buffer, out, count).slice();
        });
      return attempt(bytes.length + 8);
    },
    /** The KV state and its tokens, or nothing if it is over `limit` bytes. @param {number} limit */
    saveState(limit) {
      const size = address(stock.stateSize(seen.context, 0, 0));
      if (size > limit) return undefined;
      const state = withMemory(size, (at) => {
        const written = address(stock.readState(seen.context, word(at), word(size), 0, 0));
        return new Uint8Array(memory.buffer, at, written).slice();
      });
      return { tokens: readTokens(seen.cachedTokens), state: new Blob([state]) };
    },
    async restoreState({ tokens, state }) {
      const bytes = new Uint8Array(await state.arrayBuffer());
      stock.clearSlot(seen.slot);
      const read = withMemory(bytes.length, (at) => {
        new Uint8Array(memory.buffer, at).set(bytes);
        return stock.writeState(seen.context, word(at), word(bytes.length), 0, 0);
      });
      if (read) appendTokens(seen.cachedTokens, tokens);
      return Boolean(read);
    },
  };

  const wllamaHandler = worker.onmessage;
  worker.onmessage = async (/** @type {MessageEvent} */ message) => {
    const { llamatab: command, value } = message.data ?? {};
    if (!command) return wllamaHandler(message);
    if (command === "scores") return onScores(value);
    try {
      post("answer", await commands[command](value));
    } catch (error) {
      post("failure", String(error));
    }
  };

  // The lock is freed when this worker ends, however it ends: that is how its owner finds out.
  navigator.locks?.request(config.lifeline, () => new Promise(() => post("alive")));

  const adapter = worker.GPUAdapter?.prototype;
  const requestDevice = adapter?.requestDevice;
  if (requestDevice) {
    adapter.requestDevice = async function (/** @type {unknown} */ descriptor) {
      const device = await requestDevice.call(this, descriptor);
      device.lost.then((/** @type {any} */ info) => post("lost", info.message || info.reason));
      return device;
    };
  }
};
