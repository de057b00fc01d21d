const kindOf = (data) => (Array.isArray(data) ? "Array" : data[Symbol.toStringTag]);
const isList = (x) => Array.isArray(x) || (ArrayBuffer.isView(x) && kindOf(x) !== "DataView");
// Unlike `instanceof`, this knows an array from another frame or context.
const hasDtype = (data, dtype) => kindOf(data).replace("Clamped", "") === ARRAYS[dtype].name;

const isSame = (a, b) => a == b || (Number.isNaN(a) && Number.isNaN(b));

function refuse(parameter, problem) {
  throw new TypeError(`${PROGRAM.name}: argument ${parameter.name} (${parameter.type}): ${problem}`);
}

// Takes a number, nested arrays, a flat array, or either `{data, shape}` or an earlier result.
// Gives the elements in one typed array, their shape, and the caller's innermost arrays.
function readArgument(parameter, value, memory) {
  const { dtype, fixed, isWritten } = parameter;
  const given = value?.data ?? value;
  if (isWritten && !isList(given)) refuseState(parameter, "only an array can be changed");
  let [rows, shape] = isList(given) ? rowsOf(parameter, given) : [[[given]], []];
  for (const row of rows) if (!Array.isArray(row)) checkBuffer(parameter, row, memory);
  const count = rows.length * (rows[0]?.length ?? 0);
  if (shape && value?.shape && `${shape}` !== `${value.shape}`)
    refuse(parameter, `its data has the shape [${shape}], not [${value.shape}]`);
  shape ??= value.shape;
  if (!shape) {
    if (fixed.filter((n) => n === null).length > 1) refuse(parameter, "give it as {data, shape}");
    const row = lanes(dtype) * product(fixed.map((n) => n ?? 1));
    shape = fixed.map((n) => n ?? Math.floor(count / (row || 1)));
  }
  shape = Array.from(shape);
  const sound = shape.every((n) => Number.isSafeInteger(n) && n >= 0);
  if (!sound || shape.length !== fixed.length) refuse(parameter, `[${shape}] is the wrong shape`);
  if (count !== lanes(dtype) * product(shape))
    refuse(parameter, `${count} elements do not make the shape [${shape}]`);
  const data = joined(parameter, rows, count);
  if (isWritten) rows.forEach((row, k) => checkUpdatable(parameter, row, data, k * row.length));
  return { data, shape, rows };
}

function typedName(dtype) {
  return `${dtype[0] === "i" && dtype !== "i64" ? "an" : "a"} ${ARRAYS[dtype].name}`;
}

// The innermost arrays, and the shape if the nesting gives one.
function rowsOf(parameter, data) {
  if (!isList(data[0])) return [[data], null];
  const shape = [data.length];
  let rows = [data];
  while (isList(rows[0][0])) {
    rows = rows.flatMap((row) => Array.from(row));
    const { length } = rows[0];
    if (rows.some((row) => !isList(row) || row.length !== length))
      refuse(parameter, "its rows differ in length");
    shape.push(length);
  }
  if (lanes(parameter.dtype) === 2) shape.pop();
  return [rows, shape];
}

function checkBuffer(parameter, row, memory) {
  if (row.buffer === memory.buffer) refuse(parameter, "it is a view of the module's own memory: copy it");
  if (row.length) return;
  try {
    row.at(0); // Only this tells a view that has lost its memory from an empty one.
  } catch {
    refuse(parameter, "its buffer has been detached, as by a transfer or by growing a memory");
  }
}

function joined(parameter, rows, count) {
  const { dtype } = parameter;
  const isReady = (row) => hasDtype(row, dtype) && dtype !== "bool";
  if (rows.length === 1 && isReady(rows[0])) return rows[0];
  const data = new ARRAYS[dtype](count);
  rows.forEach((row, k) => {
    if (isReady(row)) data.set(row, k * row.length);
    else convert(parameter, row, data.subarray(k * row.length));
  });
  return data;
}

function convert(parameter, row, data) {
  const { dtype } = parameter;
  if (dtype.endsWith("f16")) refuse(parameter, "give its bits in a Uint16Array");
  const [whole, wide] = [!"fc".includes(dtype[0]), typeof data[0] === "bigint"];
  for (let k = 0; k < row.length; k++) {
    const x = row[k];
    if (!["number", "bigint", "boolean"].includes(typeof x)) refuse(parameter, `${String(x)} is not a number`);
    if (whole && typeof x === "number" && !Number.isInteger(x)) refuse(parameter, `${x} is not a whole number`);
    data[k] = wide ? BigInt(x) : Number(x);
    if (whole && (data[k] != x || (dtype === "bool" && x > 1))) refuse(parameter, `${x} is out of range`);
    if (wide && typeof x === "number" && !Number.isSafeInteger(x))
      refuse(parameter, `${x} is beyond 2**53, and may have lost digits: give a BigInt`);
  }
}

function refuseState(parameter, problem) {
  refuse(parameter, `the function updates it, and ${problem}: give it in ${typedName(parameter.dtype)}`);
}

// State has to go into the function, and come back, without a change of its own.
function checkUpdatable(parameter, row, data, start) {
  if (hasDtype(row, parameter.dtype)) return;
  row.forEach((x, k) => {
    if (!Object.getOwnPropertyDescriptor(row, k).writable) refuseState(parameter, "it is read-only");
    if (!isSame(x, data[start + k])) refuseState(parameter, `${x} would be rounded`);
  });
}

// The function works on copies, so an update would not show in another name for the same memory.
function refuseOverlaps(inputs) {
  const owners = new Map();
  inputs.forEach(({ rows }, k) => {
    for (const row of rows) {
      const [owner, start, size] = Array.isArray(row) ? [row, 0, row.length] : [row.buffer, row.byteOffset, row.byteLength];
      if (!owners.has(owner)) owners.set(owner, []);
      if (size) owners.get(owner).push({ start, end: start + size, parameter: PROGRAM.inputs[k] });
    }
  });
  for (const spans of owners.values()) {
    // Of those so far, the span that reaches furthest, and the written one that does.
    let [any, written] = [null, null];
    for (const span of spans.sort((a, b) => a.start - b.start)) {
      const other = span.parameter.isWritten ? any : written;
      if (other && span.start < other.end) {
        const [first, second] = span.parameter.isWritten ? [span, other] : [other, span];
        const what = first.parameter === second.parameter ? "its rows share memory" : `it shares memory with ${second.parameter.name}`;
        refuse(first.parameter, `the function updates it, and ${what}: make a copy`);
      }
      if (!any || span.end > any.end) any = span;
      if (span.parameter.isWritten && (!written || span.end > written.end)) written = span;
    }
  }
}

// Each of the caller's arrays, with the items that it is to get. Refuses any that it cannot hold.
function updatesOf(parameter, rows, data) {
  return rows.map((row, k) => {
    const part = data.subarray(k * row.length, (k + 1) * row.length);
    if (hasDtype(row, parameter.dtype)) return [row, part];
    if (Array.isArray(row)) return [row, Array.from(part, (x, i) => likeItem(x, row[i]))];
    const items = new globalThis[kindOf(row)](row.length);
    part.forEach((x, i) => {
      items[i] = typeof items[i] !== "bigint" ? Number(x) : Number.isInteger(Number(x)) ? BigInt(x) : 0n;
      if (!isSame(items[i], x)) refuseState(parameter, `this ${kindOf(row)} cannot hold the new value ${x}`);
    });
    return [row, items];
  });
}

// An item of an Array keeps its type, if that can hold the new value.
function likeItem(x, old) {
  if (typeof old === "boolean" && (x == 0 || x == 1)) return x == 1;
  if (typeof old === "bigint") return Number.isInteger(x) ? BigInt(x) : x;
  return Number.isSafeInteger(Number(x)) ? Number(x) : x;
}

function update([row, items]) {
  if (Array.isArray(row)) items.forEach((x, k) => (row[k] = x));
  else row.set(items);
}
