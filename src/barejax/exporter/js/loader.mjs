const ARRAYS = {
  bool: Uint8Array, i8: Int8Array, i16: Int16Array, i32: Int32Array, i64: BigInt64Array,
  u8: Uint8Array, u16: Uint16Array, u32: Uint32Array, u64: BigUint64Array,
  f16: Uint16Array, bf16: Uint16Array, f32: Float32Array, f64: Float64Array,
  c64: Float32Array, c128: Float64Array,
};
const MOST_BYTES = 2 ** 31 - 1;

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
  // `room` is what the last call that succeeded had, which is where the next one starts.
  const state = { wasm, printer, room: { workspace: 0, capacities: PROGRAM.outputs.map(() => 1024) } };
  const streams = await Promise.all(PROGRAM.inputs.map(freshStream));
  // A call that gives no state of random numbers draws from the module's own.
  const own = streams.filter((stream) => !stream).length;
  return (...values) => call(state, values.length === own ? streams.map((s) => s ?? values.shift()) : values);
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

function solve(inputs) {
  const sizes = PROGRAM.solve(inputs);
  PROGRAM.symbols.forEach(({ name, minimum, input }, k) => {
    if (sizes[k] < minimum) refuse(PROGRAM.inputs[input], `${name} must be at least ${minimum}`);
  });
  PROGRAM.inputs.forEach((parameter, k) => {
    const wanted = parameter.shape(sizes);
    if (wanted.some((n, axis) => n !== inputs[k].shape[axis]))
      refuse(parameter, `its shape is [${inputs[k].shape}] instead of [${wanted}]`);
  });
  return sizes;
}

function call(state, values) {
  const { name, inputs: parameters, outputs } = PROGRAM;
  if (values.length !== parameters.length)
    throw new TypeError(`${name} takes (${parameters.map((p) => p.name).join(", ")})`);
  const { wasm, printer } = state;
  if (printer?.isBusy) throw new Error(`${name} cannot be called from its own print function`);
  const inputs = parameters.map((parameter, k) => readArgument(parameter, values[k], wasm.memory));
  if (parameters.some((parameter) => parameter.isWritten)) refuseOverlaps(inputs);
  const sizes = solve(inputs);
  const least = wasm[`${name}_workspace_size`](...sizes.map(BigInt)) >>> 0;
  const workspace = Math.max(least, PROGRAM.grows ? state.room.workspace : 0);
  const room = { workspace, capacities: [...state.room.capacities] };
  for (printer?.start(); ; printer?.repeat()) {
    const { code, places, results } = attempt(wasm, room, sizes, inputs);
    const cramped = results.filter((r, k) => r.sizeAt && product(r.shape) > room.capacities[k]);
    if (code === PROGRAM.outOfMemory && PROGRAM.grows && room.workspace < MOST_BYTES / 2) {
      room.workspace *= 2;
    } else if (code === PROGRAM.noRoom && cramped.length) {
      for (const result of cramped) room.capacities[results.indexOf(result)] = product(result.shape);
    } else {
      printer?.finish();
      if (code) {
        const text = cString(wasm, wasm[`${name}_error`](code));
        throw Object.assign(new Error(`${name}: ${text}`), { code });
      }
      state.room = room;
      // Nothing is changed until it is known that everything can be.
      const updates = parameters.flatMap((p, k) =>
        p.isWritten ? updatesOf(p, inputs[k].rows, view(wasm, p.dtype, places[k], inputs[k].shape)) : []);
      updates.forEach(update);
      const returned = results.map(({ at, shape }, k) => resultOf(wasm, outputs[k].dtype, at, shape));
      return returned.length === 1 ? returned[0] : returned;
    }
  }
}

// Lays the arguments, the results and the workspace out after the module's own memory, and calls.
function attempt(wasm, { workspace, capacities }, sizes, inputs) {
  let top = wasm.__heap_base.value;
  const reserve = (bytes) => {
    const at = Math.ceil(top / 64) * 64;
    top = at + bytes;
    return at;
  };
  const places = PROGRAM.inputs.map((_, k) => reserve(inputs[k].data.byteLength));
  const results = PROGRAM.outputs.map((output, k) => {
    const shape = output.shape(sizes);
    const open = shape.includes(null);
    const at = reserve((open ? capacities[k] : product(shape)) * itemBytes(output.dtype));
    return { shape, at, sizeAt: open ? reserve(8 * shape.length) : 0 };
  });
  const workspaceAt = reserve(workspace);
  if (top > MOST_BYTES) throw new RangeError(`${PROGRAM.name}: this call needs more than 2 GiB`);
  const missing = top - wasm.memory.buffer.byteLength;
  if (missing > 0) wasm.memory.grow(Math.ceil(missing / 65536));
  const given = PROGRAM.inputs.map(({ byValue, dtype }, k) => {
    view(wasm, dtype, places[k], inputs[k].shape).set(inputs[k].data);
    return byValue ? inputs[k].data[0] : places[k];
  });
  const taken = results.flatMap(({ at, sizeAt }, k) => (sizeAt ? [at, BigInt(capacities[k]), sizeAt] : [at]));
  const code = wasm[PROGRAM.name](...sizes.map(BigInt), ...given, ...taken, workspaceAt, workspace);
  for (const result of results)
    if (result.sizeAt) result.shape = shapeAt(wasm, result.sizeAt, result.shape.length);
  return { code, places, results };
}

function view(wasm, dtype, at, shape) {
  return new ARRAYS[dtype](wasm.memory.buffer, at, lanes(dtype) * product(shape));
}

function shapeAt(wasm, at, rank) {
  return Array.from(view(wasm, "i64", at, [rank]), Number);
}

function resultOf(wasm, dtype, at, shape) {
  const data = view(wasm, dtype, at, shape).slice();
  if (shape.length || data.length > 1) return Object.assign(data, { shape });
  return dtype === "bool" ? data[0] !== 0 : data[0];
}

function cString(wasm, at) {
  const bytes = new Uint8Array(wasm.memory.buffer, at);
  return new TextDecoder().decode(bytes.subarray(0, bytes.indexOf(0)));
}
