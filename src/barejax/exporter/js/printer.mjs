// A module of one imported function with the print hook's type, which it exports again: a table
// can hold a JavaScript function only in that form.
const BRIDGE = new Uint8Array([
  0, 97, 115, 109, 1, 0, 0, 0,
  1, 10, 1, 96, 6, 127, 127, 127, 127, 127, 127, 0, // (type (func (param i32 x 6)))
  2, 7, 1, 1, 106, 1, 102, 0, 0, // (import "j" "f" (func (type 0)))
  7, 5, 1, 1, 102, 0, 0, // (export "f" (func 0))
]);
const SPEC = /^(?:(.)?([<>=^]))?([-+ ])?z?#?(0)?(\d*)[,_]?(?:\.(\d+))?(.)?$/u;

class Printer {
  constructor(wasm, print) {
    Object.assign(this, { wasm, print });
    const f = (_, ...piece) => this.piece(...piece);
    const bridge = new WebAssembly.Instance(new WebAssembly.Module(BRIDGE), { j: { f } });
    const slot = wasm[`${PROGRAM.name}_print_slot`]();
    wasm.__indirect_function_table.set(slot, bridge.exports.f);
    wasm[`${PROGRAM.name}_set_print`](slot, 0);
  }

  start() {
    Object.assign(this, { line: "", printed: 0, seen: 0, errors: [] });
  }

  // A call that ran out of room is made again, and must not print again what it has printed.
  repeat() {
    this.seen = 0;
  }

  finish() {
    if (this.line) this.send(this.line);
    if (this.errors.length) throw this.errors[0];
  }

  // An exception that unwound the module's frames would leave its stack pointer astray.
  send(line) {
    try {
      if (!this.errors.length) this.print(line);
    } catch (error) {
      this.errors.push(error);
    }
  }

  piece(textAt, dtypeAt, rank, sizesAt, dataAt) {
    if (++this.seen <= this.printed) return;
    this.printed++;
    let text = cString(this.wasm, textAt);
    if (dtypeAt) {
      const { buffer } = this.wasm.memory;
      const [dtype, shape] = [cString(this.wasm, dtypeAt), shapeIn(view(buffer, "i64", sizesAt, [rank]))];
      const items = Array.from(view(buffer, dtype, dataAt, shape), (x) => formatted(x, dtype, text));
      text = nested(lanes(dtype) === 2 ? complexTexts(items) : items, shape, 1);
    }
    const lines = (this.line + text).split("\n");
    this.line = lines.pop();
    for (const line of lines) this.send(line);
  }
}

function complexTexts(parts) {
  const pair = (re, im) => `(${re}${im.startsWith("-") ? "" : "+"}${im}j)`;
  return parts.flatMap((part, k) => (k % 2 ? [] : [pair(part, parts[k + 1])]));
}

function nested(items, shape, depth) {
  if (!shape.length) return items[0];
  if (!items.length) return "[]";
  const step = items.length / shape[0];
  const rows = Array.from({ length: shape[0] }, (_, k) =>
    nested(items.slice(k * step, (k + 1) * step), shape.slice(1), depth + 1));
  return `[${rows.join(shape.length > 1 ? "\n".repeat(shape.length - 1) + " ".repeat(depth) : " ")}]`;
}

function fromHalf(bits, dtype) {
  if (dtype === "bf16") return new Float32Array(Uint32Array.of(bits << 16).buffer)[0];
  const [exponent, fraction] = [(bits >> 10) & 31, bits & 1023];
  const finite = exponent ? (1024 + fraction) * 2 ** (exponent - 25) : fraction * 2 ** -24;
  return (bits >> 15 ? -1 : 1) * (exponent < 31 ? finite : fraction ? NaN : Infinity);
}

// The common part of Python's format specs: alignment, sign, width, precision and type.
function formatted(x, dtype, spec) {
  if (dtype === "bool" && !spec) return x ? "True" : "False";
  if (dtype.endsWith("f16")) x = fromHalf(x, dtype);
  const [, fill, align, plus, zero, width, precision, type] = SPEC.exec(spec) ?? [];
  const negative = x < 0 || Object.is(x, -0);
  const sign = negative ? "-" : plus === "-" ? "" : (plus ?? "");
  const digits = magnitudeText(negative ? -x : x, dtype, precision && Math.min(precision, 100), type);
  const padding = (count) => (fill ?? zero ?? " ").repeat(count);
  const gap = Math.max(0, Number(width ?? 0) - sign.length - digits.length);
  if ((align ?? (zero && "=")) === "=") return sign + padding(gap) + digits;
  const before = align === "<" ? 0 : align === "^" ? gap >> 1 : gap;
  return padding(before) + sign + digits + padding(gap - before);
}

function magnitudeText(x, dtype, precision, type = "") {
  if (/^[A-Z]$/.test(type)) return magnitudeText(x, dtype, precision, type.toLowerCase()).toUpperCase();
  if (!/f|c/.test(dtype) && !/[efg%]/.test(type)) return x.toString({ b: 2, o: 8, x: 16 }[type] ?? 10);
  x = Number(x);
  const exponential = (value, digits) => value.toExponential(digits).replace(/e([-+])(\d)$/, "e$10$2");
  if (!Number.isFinite(x)) return Number.isNaN(x) ? "nan" : "inf";
  if (type === "f") return x.toFixed(precision ?? 6);
  if (type === "%") return `${(100 * x).toFixed(precision ?? 6)}%`;
  if (type === "e") return exponential(x, precision ?? 6);
  let digits = precision ?? (type ? 6 : 0);
  const limit = digits ? digits - !type : 16;
  const narrow = dtype === "f64" || dtype === "c128" ? Number : Math.fround;
  if (precision === undefined && !type) while (narrow(Number(x.toPrecision(++digits))) !== x);
  const rounded = Number(x.toPrecision(digits || 1));
  if (rounded && (rounded < 1e-4 || rounded >= 10 ** limit)) return exponential(rounded);
  return Number.isInteger(rounded) && !type ? `${rounded}.0` : String(rounded);
}
