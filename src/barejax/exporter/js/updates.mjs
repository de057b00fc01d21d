const isSame = (a, b) => a == b || (Number.isNaN(a) && Number.isNaN(b));

function refuseState(reader, problem) {
  const article = reader.kind.startsWith("Int") ? "an" : "a";
  refuse(reader, `the function updates it, and ${problem}: give it in ${article} ${reader.kind}`);
}

// State has to go into the function, and come back, without a change of its own.
function checkUpdatable(reader, row, items, start) {
  for (let k = 0; k < row.length; k++) {
    if (Array.isArray(row) && !Object.getOwnPropertyDescriptor(row, k)?.writable) refuseState(reader, "it is read-only");
    if (!isSame(row[k], items[start + k])) refuseState(reader, `${row[k]} would be rounded`);
  }
}

// The function works on copies, so an update would not show in another name for the same memory.
function refuseOverlaps(inputs) {
  const owners = new Map();
  for (const { reader, rows } of inputs) {
    for (const row of rows) {
      if (!row.length) continue;
      const isPlain = Array.isArray(row);
      const owner = isPlain ? row : row.buffer;
      const start = isPlain ? 0 : row.byteOffset;
      const span = { reader, start, end: start + (isPlain ? row.length : row.byteLength) };
      if (!owners.get(owner)?.push(span)) owners.set(owner, [span]);
    }
  }
  for (const spans of owners.values()) if (spans.length > 1) refuseOverlapsAmong(spans);
}

function refuseOverlapsAmong(spans) {
  // Of those so far, the span that reaches furthest, and the written one that does.
  let [any, written] = [null, null];
  for (const span of spans.sort((a, b) => a.start - b.start)) {
    const other = span.reader.isWritten ? any : written;
    if (other && span.start < other.end) {
      const [first, second] = span.reader.isWritten ? [span, other] : [other, span];
      const what = first.reader === second.reader ? "its rows share memory" : `it shares memory with ${second.reader.name}`;
      refuse(first.reader, `the function updates it, and ${what}: make a copy`);
    }
    if (!any || span.end > any.end) any = span;
    if (span.reader.isWritten && (!written || span.end > written.end)) written = span;
  }
}

// Gives the caller's arrays their new items. Nothing is changed until it is known that everything can be.
function update(inputs, views) {
  const changes = [];
  inputs.forEach(({ reader, rows }, k) => {
    if (!reader.isWritten) return;
    const length = views[k].length / rows.length;
    rows.forEach((row, at) => {
      const items = rows.length === 1 ? views[k] : views[k].subarray(at * length, (at + 1) * length);
      changes.push({ row, items: Array.isArray(row) || reader.hasDtype(row) ? items : recast(reader, items, kindOf(row)) });
    });
  });
  for (const { row, items } of changes) {
    if (Array.isArray(row)) for (let k = 0; k < items.length; k++) row[k] = likeItem(items[k], row[k]);
    else row.set(items);
  }
}

// The same items in another kind of typed array. Refuses any that it cannot hold.
function recast(reader, items, kind) {
  const other = new globalThis[kind](items.length);
  items.forEach((x, k) => {
    other[k] = typeof other[k] !== "bigint" ? Number(x) : Number.isInteger(Number(x)) ? BigInt(x) : 0n;
    if (!isSame(other[k], x)) refuseState(reader, `this ${kind} cannot hold the new value ${x}`);
  });
  return other;
}

// An item of an Array keeps its type, if that can hold the new value.
function likeItem(x, old) {
  if (typeof old === "boolean" && (x == 0 || x == 1)) return x == 1;
  if (typeof old === "bigint") return Number.isInteger(x) ? BigInt(x) : x;
  return Number.isSafeInteger(Number(x)) ? Number(x) : x;
}
