const ARRAYS = {
  bool: Uint8Array, i8: Int8Array, i16: Int16Array, i32: Int32Array, i64: BigInt64Array,
  u8: Uint8Array, u16: Uint16Array, u32: Uint32Array, u64: BigUint64Array,
  f16: Uint16Array, bf16: Uint16Array, f32: Float32Array, f64: Float64Array,
  c64: Float32Array, c128: Float64Array,
};
const UPDATES = PROGRAM.inputs.some((parameter) => parameter.isWritten);

// Sizes are written in terms of these.
const size_floordiv = (a, b) => Math.floor(a / (b || 1));
const size_mod = (a, b) => a - size_floordiv(a, b) * b;
const { max: size_max, min: size_min } = Math;

const product = (shape) => shape.reduce((a, b) => a * b, 1);
// A complex number takes two elements of a typed array.
const lanes = (dtype) => (dtype[0] === "c" ? 2 : 1);
const itemBytes = (dtype) => lanes(dtype) * ARRAYS[dtype].BYTES_PER_ELEMENT;

/**
 * Resolves to the function. `source` is the .wasm file's URL or bytes, by default the file beside
 * this one. `print` gets each line that the function prints.
 */
export async function load({ source, print = console.log } = {}) {
  source ??= new URL(`${PROGRAM.name}.wasm`, import.meta.url);
  const { instance } = await WebAssembly.instantiate(await bytesOf(source));
  const wasm = instance.exports;
  const printer = PROGRAM.prints ? new Printer(wasm, print) : null;
  // `plan` is that of the last call that succeeded.
  const state = { wasm, printer, readers: PROGRAM.inputs.map((p) => new Reader(p)), plan: null, isBusy: false };
  const streams = await Promise.all(PROGRAM.inputs.map(freshStream));
  // A call that gives no state of random numbers draws from the module's own.
  const own = streams.filter((stream) => !stream).length;
  return (...values) => {
    if (values.length !== streams.length) {
      if (values.length !== own)
        throw new TypeError(`${PROGRAM.name} takes (${PROGRAM.inputs.map((p) => p.name).join(", ")})`);
      values = streams.map((stream) => stream ?? values.shift());
    }
    // The calls would share the module's memory.
    if (state.isBusy)
      throw new Error(`${PROGRAM.name} cannot be called from its own print function, or an argument's getter`);
    state.isBusy = true;
    try {
      return call(state, values);
    } finally {
      state.isBusy = false;
    }
  };
}
export default load;

async function freshStream({ stream, fixed }) {
  if (!stream) return null;
  const words = new Uint32Array(fixed[0]);
  (globalThis.crypto ?? (await import("node:crypto")).webcrypto).getRandomValues(words.subarray(...stream.free));
  for (const [at, bits] of Object.entries(stream.ones)) words[at] |= bits;
  return words;
}

async function bytesOf(source) {
  if (source instanceof ArrayBuffer || ArrayBuffer.isView(source)) return source;
  if (globalThis.process?.versions?.node && !/^(https?|data):/.test(source)) {
    const path = String(source).startsWith("file:") ? new URL(source) : source;
    return (await import("node:fs/promises")).readFile(path);
  }
  const response = await fetch(source);
  if (!response.ok) throw new Error(`cannot fetch ${source}: status ${response.status}`);
  return response.arrayBuffer();
}

function call(state, values) {
  const { wasm, printer, readers } = state;
  const inputs = readers.map((reader, k) => reader.read(values[k]));
  if (UPDATES) refuseOverlaps(inputs);
  let { plan } = state;
  refuseOwnMemory(inputs, plan?.isAttached ? plan.buffer : wasm.memory.buffer);
  if (!plan?.suits(inputs)) plan = new Plan(wasm, inputs, plan ?? FIRST_ROOM);
  printer?.start();
  let code = plan.run(inputs);
  for (let room; code && (room = plan.moreRoom(code)); code = plan.run(inputs)) {
    plan = new Plan(wasm, inputs, room);
    printer?.repeat();
  }
  printer?.finish();
  if (code) {
    const text = cString(wasm, wasm[`${PROGRAM.name}_error`](code));
    throw Object.assign(new Error(`${PROGRAM.name}: ${text}`), { code });
  }
  state.plan = plan;
  if (UPDATES) update(inputs, plan.views);
  return plan.outputs.length === 1 ? resultOf(plan.outputs[0]) : plan.outputs.map(resultOf);
}

function cString(wasm, at) {
  const bytes = new Uint8Array(wasm.memory.buffer, at);
  return new TextDecoder().decode(bytes.subarray(0, bytes.indexOf(0)));
}
