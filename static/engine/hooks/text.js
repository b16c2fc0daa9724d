// The tokenizer and the vocabulary, and mends to the text that the server reads and writes.

import { address } from "./heap.js";

/** @typedef {import("./heap.js").Pointer} Pointer */

/** @param {import("../hooks.js").Engine} engine @returns {import("../hooks.js").Commands} */
export function addText({ plugin: { stock, replace }, heap, server }) {
  const { word } = heap;
  const EMBEDDING_FORMAT_AT = 5 * heap.WORD + 12; // server_task_result_embd::res_type
  const decoder = new TextDecoder("utf-8", { ignoreBOM: true });
  const encoder = new TextEncoder();

  const piece = (/** @type {number} */ id) => heap.string(address(stock.piece(server.vocab, id)));

  /** @param {string} text @param {boolean} addSpecial @param {boolean} parseSpecial */
  function tokenize(text, addSpecial, parseSpecial) {
    const bytes = encoder.encode(text);
    /** @param {number} room @returns {Int32Array} */
    const attempt = (room) =>
      heap.lend(4 * room + bytes.length, (out) => {
        const at = out + 4 * room;
        heap.bytes(at, bytes.length).set(bytes);
        const values = [word(at), bytes.length, word(out), room, addSpecial, parseSpecial];
        const count = stock.tokenize(server.vocab, ...values);
        return count < 0 ? attempt(-count) : heap.ints(out, count).slice();
      });
    return attempt(bytes.length + 8);
  }

  /**
   * A mark inside a spelling keeps the tokenizer from seeing a control token there. The stretch
   * between the two real ones around it is then tokenized again, as plain text without the marks.
   * @param {string} text @param {boolean} addSpecial
   * @param {{mark: string, tokens: number[]}} literal
   */
  function tokenizeMarked(text, addSpecial, { mark, tokens }) {
    const controls = new Set(tokens);
    /** @param {string} stretch */
    const plain = (stretch) => {
      const whole = tokenize(stretch.replaceAll(mark, ""), false, false);
      // The tokenizer finds user-defined tokens in plain text too, unless it is cut.
      if (!whole.some((token) => controls.has(token))) return [whole];
      return stretch.split(mark).map((part) => tokenize(part, false, false));
    };
    const found = tokenize(text, false, true);
    /** @type {Int32Array[]} */
    const parts = [];
    for (let index = 0, first = 0, from = 0; index <= found.length; index++) {
      const isEnd = index === found.length;
      if (!isEnd && !controls.has(found[index])) continue;
      const spelling = isEnd ? "" : decoder.decode(piece(found[index]));
      const to = isEnd ? text.length : text.indexOf(spelling, from);
      if (to < 0) continue; // the token for an unknown character
      const stretch = text.slice(from, to);
      parts.push(...(stretch.includes(mark) ? plain(stretch) : [found.slice(first, index)]));
      parts.push(found.slice(index, index + 1));
      [first, from] = [index + 1, to + spelling.length];
    }
    const framed = addSpecial ? tokenize(text, true, true) : found;
    const lead = found.every((token, index) => framed[index + 1] === token) ? 1 : 0;
    const all = [framed.slice(0, lead), ...parts, framed.slice(lead + found.length)];
    return all.flatMap((part) => Array.from(part));
  }

  replace("tokenize", (/** @type {any[]} */ ...values) => {
    const [vocab, at, length, out, room, addSpecial, parseSpecial] = values;
    const plan = server.request?.plan;
    if (plan?.measure) server.vocab ||= vocab;
    if (!plan?.literal || !parseSpecial) return stock.tokenize(...values);
    const text = decoder.decode(heap.bytes(address(at), length).slice());
    if (!text.includes(plan.literal.mark)) return stock.tokenize(...values);
    const tokens = tokenizeMarked(text, addSpecial, plan.literal);
    if (tokens.length > room) return -tokens.length;
    heap.ints(address(out), tokens.length).set(tokens);
    return tokens.length;
  });

  // The server gives a control token no text, so a stop string that holds one would never match.
  /** @param {any[]} values the token is the second, and whether to spell it out is the last */
  const spell = (...values) => {
    if (server.request?.plan.shown?.includes(values[1])) values[5] = 1;
    return stock.spell(...values);
  };
  const useSpelling = replace("spell", spell, false);
  server.onRequest.push(({ plan }) => useSpelling(Boolean(plan.shown?.length)));

  // A token can be half a character, and the server's JSON writer throws on that.
  /** @param {Pointer} writer @param {Pointer} string @param {number} asciiOnly */
  function writeJsonString(writer, string, asciiOnly) {
    const given = heap.string(address(string));
    if (given.every((byte) => byte < 0x80)) return stock.writeJsonString(writer, string, asciiOnly);
    const mended = encoder.encode(decoder.decode(given));
    return heap.lendString(mended, (at) => stock.writeJsonString(writer, word(at), asciiOnly));
  }
  replace("writeJsonString", writeJsonString);

  // In OpenAI's format, a model without pooling would give only its first token's vector.
  replace("formatEmbedding", (/** @type {Pointer} */ json, /** @type {Pointer} */ result) => {
    heap.ints(address(result) + EMBEDDING_FORMAT_AT)[0] = 0;
    stock.formatEmbedding(json, result);
  });

  return {
    /** @param {number} size */
    vocab(size) {
      const special = [];
      for (let id = 0; id < size; id++) if (stock.isControl(server.vocab, id)) special.push(id);
      // The pieces are the elements of one vector.
      return { ...heap.joinStrings(address(stock.piece(server.vocab, 0)), size), special };
    },
    tokenize: ({ text, addSpecial, parseSpecial }) => tokenize(text, addSpecial, parseSpecial),
  };
}
