// Everything that the hooks know about one request.

/**
 * What Python wants of a request. It travels beside the prompt, so no text can imitate it.
 * @typedef {object} Plan
 * @property {number[]} [prompt] Tokens to take the place of the prompt's.
 * @property {number[]} [append] Tokens to follow the prompt's.
 * @property {number[]} [force] The reply's first tokens.
 * @property {boolean} [measure] Ends the request as soon as its prompt is known.
 * @property {boolean} [steer] Python edits the logits.
 * @property {boolean} [masked] The sampler may rule tokens out before Python is to see them.
 * @property {boolean} [logprobs] Each token's probabilities are reported.
 * @property {number[]} [shown] Control tokens that the reply spells out.
 * @property {{mark: string, tokens: number[]}} [literal] The mark that keeps a spelling in the
 *   prompt from becoming one of these tokens.
 * @property {{until: number, stopBytes: number[]}} [draft] Allows drafts, which end before that
 *   position and before a token with one of these bytes.
 */

export class Request {
  /** @type {{tokens: Int32Array, length: number} | undefined} `length` counts media too. */
  prompt;
  /** The reply's sampler. A draft model has another. @type {unknown} */
  sampler;
  /** Python's scores for the token being sampled, as bits. @type {Int32Array | undefined} */
  edited;
  /** Whether Python has been given the logits that the sampler will ask about. */
  offered = false;
  /** How many tokens have been sampled. After the first, any logits computed are sampled from. */
  sampled = 0;
  /** How many results the server holds that Python has not asked for. */
  unread = 0;
  /** @type {import("./drafts.js").Drafter | undefined} */
  drafter;

  /** @param {Plan} plan @param {(event: string, value?: unknown) => void} report */
  constructor(plan, report) {
    this.plan = plan;
    this.force = plan.force ?? [];
    /** Tells Python of an event. */
    this.report = report;
  }
}
