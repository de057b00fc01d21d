// Unlike `instanceof`, this knows an array from another frame or context.
const kindOf = (data) => (Array.isArray(data) ? "Array" : data[Symbol.toStringTag]);
const isList = (x) => Array.isArray(x) || (ArrayBuffer.isView(x) && kindOf(x) !== "DataView");
const isSameShape = (a, b) => a.length === b.length && a.every((n, axis) => n === b[axis]);

function refuse(parameter, problem) {
  throw new TypeError(`${PROGRAM.name}: argument ${parameter.name} (${parameter.type}): ${problem}`);
}

// Reads the arguments of one parameter. What follows from the parameter alone is worked out once.
class Reader {
  constructor({ name, type, dtype, fixed, byValue, isWritten }) {
    Object.assign(this, { name, type, dtype, fixed, byValue, isWritten });
    this.kind = ARRAYS[dtype].name;
    this.lanes = lanes(dtype);
    this.openAxes = fixed.filter((n) => n === null).length;
    this.fixedCount = this.lanes * product(fixed.map((n) => n ?? 1));
    this.isBool = dtype === "bool";
    this.isHalf = dtype.endsWith("f16");
    this.isWhole = !"fc".includes(dtype[0]);
    this.isWide = this.kind.startsWith("Big");
  }

  hasDtype(row) {
    const kind = kindOf(row);
    return kind === this.kind || (kind === "Uint8ClampedArray" && this.kind === "Uint8Array");
  }

  // Takes a number, nested arrays, a flat array, or either `{data, shape}` or an earlier result.
  // Gives the caller's innermost arrays, and the shape.
  read(value) {
    const isObject = typeof value === "object" && value !== null;
    const data = (isObject ? value.data : null) ?? value;
    const stated = isObject ? value.shape : null;
    let rows = [data];
    let shape = null;
    if (!isList(data)) {
      if (this.isWritten) refuseState(this, "only an array can be changed");
      rows = [rows];
      shape = [];
    } else if (Array.isArray(data) && isList(data[0])) {
      shape = [data.length];
      while (isList(rows[0][0])) {
        rows = this.rowsWithin(rows);
        shape.push(rows[0].length);
      }
      if (this.lanes === 2) shape.pop();
    }
    for (const row of rows) if (!row.length && !Array.isArray(row)) this.refuseDetached(row);
    const count = rows.length * rows[0].length;
    if (shape && stated && `${shape}` !== `${stated}`) refuse(this, `its data has the shape [${shape}], not [${stated}]`);
    shape ??= stated ? (isList(stated) ? [...stated] : Array.from(stated)) : this.shapeOfFlat(count);
    if (shape.length !== this.fixed.length || !shape.every((n) => Number.isSafeInteger(n) && n >= 0))
      refuse(this, `[${shape}] is the wrong shape`);
    if (count !== this.lanes * product(shape)) refuse(this, `${count} elements do not make the shape [${shape}]`);
    return { reader: this, rows, shape };
  }

  rowsWithin(lists) {
    const rows = [];
    const { length } = lists[0][0];
    for (const list of lists) {
      for (const row of list) {
        if (!isList(row) || row.length !== length) refuse(this, "its rows differ in length");
        rows.push(row);
      }
    }
    return rows;
  }

  shapeOfFlat(count) {
    if (this.openAxes > 1) refuse(this, "give it as {data, shape}");
    return this.fixed.map((n) => n ?? Math.floor(count / (this.fixedCount || 1)));
  }

  refuseDetached(row) {
    try {
      row.at(0); // Only this tells a view that has lost its memory from an empty one.
    } catch {
      refuse(this, "its buffer has been detached, as by a transfer or by growing a memory");
    }
  }

  // Writes the rows' items into `items`, which is in the module's memory.
  store(rows, items) {
    const length = items.length / rows.length;
    for (let k = 0; k < rows.length; k++) {
      const row = rows[k];
      if (row.length !== length) refuse(this, "its length has changed during the call");
      const hasDtype = this.hasDtype(row);
      if (hasDtype && !this.isBool) items.set(row, k * length);
      else this.convert(row, items, k * length);
      if (this.isWritten && !hasDtype) checkUpdatable(this, row, items, k * length);
    }
  }

  convert(row, items, start) {
    if (this.isHalf) refuse(this, "give its bits in a Uint16Array");
    const { isWhole, isWide } = this;
    for (let k = 0; k < row.length; k++) {
      const x = row[k];
      const isNumber = typeof x === "number";
      if (!isNumber && typeof x !== "bigint" && typeof x !== "boolean") refuse(this, `${String(x)} is not a number`);
      if (isWhole && isNumber && !Number.isInteger(x)) refuse(this, `${x} is not a whole number`);
      items[start + k] = isWide ? BigInt(x) : Number(x);
      if (isWhole && (items[start + k] != x || (this.isBool && x > 1))) refuse(this, `${x} is out of range`);
      if (isWide && isNumber && !Number.isSafeInteger(x))
        refuse(this, `${x} is beyond 2**53, and may have lost digits: give a BigInt`);
    }
  }
}

function refuseOwnMemory(inputs, buffer) {
  for (const { reader, rows } of inputs)
    for (const row of rows)
      if (!Array.isArray(row) && row.buffer === buffer) refuse(reader, "it is a view of the module's own memory: copy it");
}
