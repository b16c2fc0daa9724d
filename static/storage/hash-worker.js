// Hashes what a storage worker sends it. SHA-256 costs as much as fetching and writing together,
// so it gets a thread of its own.

// Not awaited here: a worker loses the messages that arrive during a top-level await.
/** @type {Promise<import("hash-wasm").IHasher>} */
const starting = import(new URL("../runtime/vendor/hash-wasm.js", import.meta.url).href).then(
  (library) => library.createSHA256(),
);

self.onmessage = async ({ data: { step, bytes } }) => {
  try {
    const hash = await starting;
    if (step === "begin") bytes ? hash.load(bytes) : hash.init();
    if (step === "update") hash.update(bytes);
    postMessage(step === "finish" ? { state: hash.save(), sha256: hash.digest() } : {});
  } catch (error) {
    postMessage({ failure: String(error) });
  }
};
