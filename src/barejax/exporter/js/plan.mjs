const MOST_BYTES = 2 ** 31 - 1;
const WORKSPACE_SIZE = `${PROGRAM.name}_workspace_size`;
const FIRST_ROOM = { workspace: 0, capacities: PROGRAM.outputs.map(() => 1024) };

// Where the arguments, the results and the workspace lie, after the module's own memory, and all
// else that follows from the arguments' shapes. It serves until they change or the memory grows.
class Plan {
  constructor(wasm, inputs, { workspace, capacities }) {
    const sizes = solve(inputs);
    const symbols = sizes.map((size) => BigInt(size));
    const least = wasm[WORKSPACE_SIZE](...symbols) >>> 0;
    this.workspace = Math.max(least, PROGRAM.grows ? workspace : 0);
    this.capacities = capacities;
    this.shapes = inputs.map(({ shape }) => shape);

    let top = wasm.__heap_base.value;
    const reserve = (bytes) => {
      const at = Math.ceil(top / 64) * 64;
      top = at + bytes;
      return at;
    };
    const places = PROGRAM.inputs.map(({ dtype }, k) => reserve(product(this.shapes[k]) * itemBytes(dtype)));
    const results = PROGRAM.outputs.map(({ dtype, shape: shapeFor }, k) => {
      const shape = shapeFor(sizes);
      const isOpen = shape.includes(null);
      const count = isOpen ? capacities[k] : product(shape);
      return { dtype, shape, count, at: reserve(count * itemBytes(dtype)), sizesAt: isOpen ? reserve(8 * shape.length) : 0 };
    });
    const workspaceAt = reserve(this.workspace);
    if (top > MOST_BYTES) throw new RangeError(`${PROGRAM.name}: this call needs more than 2 GiB`);
    const missing = top - wasm.memory.buffer.byteLength;
    if (missing > 0) wasm.memory.grow(Math.ceil(missing / 65536));

    const buffer = (this.buffer = wasm.memory.buffer);
    this.firstByte = new Uint8Array(buffer, 0, 1);
    this.views = PROGRAM.inputs.map(({ dtype }, k) => view(buffer, dtype, places[k], this.shapes[k]));
    this.outputs = results.map(({ dtype, shape, count, at, sizesAt }) => ({
      dtype,
      shape,
      items: view(buffer, dtype, at, [count]),
      sizes: sizesAt ? view(buffer, "i64", sizesAt, [shape.length]) : null,
    }));
    this.function = wasm[PROGRAM.name];
    this.words = [...symbols, ...places];
    for (const { count, at, sizesAt } of results) {
      this.words.push(at);
      if (sizesAt) this.words.push(BigInt(count), sizesAt);
    }
    this.words.push(workspaceAt, this.workspace);
  }

  // Growing a memory empties every view of it.
  get isAttached() {
    return this.firstByte.length > 0;
  }

  suits(inputs) {
    return this.isAttached && inputs.every(({ shape }, k) => isSameShape(shape, this.shapes[k]));
  }

  // Copies the arguments in, calls, and gives the function's code.
  run(inputs) {
    const { views, words } = this;
    for (let k = 0; k < inputs.length; k++) {
      const { reader, rows } = inputs[k];
      reader.store(rows, views[k]);
      if (reader.byValue) words[PROGRAM.symbols.length + k] = views[k][0];
    }
    return this.function.apply(null, words);
  }

  // The room with which a call that gave `code` should be made again, or null.
  moreRoom(code) {
    const { workspace, capacities } = this;
    if (code === PROGRAM.outOfMemory && PROGRAM.grows && workspace < MOST_BYTES / 2)
      return { workspace: 2 * workspace, capacities };
    if (code !== PROGRAM.noRoom) return null;
    const needed = this.outputs.map(({ sizes }, k) => Math.max(capacities[k], sizes ? product(shapeIn(sizes)) : 0));
    return isSameShape(needed, capacities) ? null : { workspace, capacities: needed };
  }
}

function solve(inputs) {
  const sizes = PROGRAM.solve(inputs);
  PROGRAM.symbols.forEach(({ name, minimum, input }, k) => {
    if (sizes[k] < minimum) refuse(PROGRAM.inputs[input], `${name} must be at least ${minimum}`);
  });
  PROGRAM.inputs.forEach((parameter, k) => {
    const wanted = parameter.shape(sizes);
    if (!isSameShape(wanted, inputs[k].shape))
      refuse(parameter, `its shape is [${inputs[k].shape}] instead of [${wanted}]`);
  });
  return sizes;
}

function view(buffer, dtype, at, shape) {
  return new ARRAYS[dtype](buffer, at, lanes(dtype) * product(shape));
}

function shapeIn(sizes) {
  const shape = [];
  for (let axis = 0; axis < sizes.length; axis++) shape.push(Number(sizes[axis]));
  return shape;
}

// The caller gets a copy, of the shape too, since the next call uses the same memory.
function resultOf({ dtype, shape, items, sizes }) {
  if (!shape.length && items.length === 1) return dtype === "bool" ? items[0] !== 0 : items[0];
  const own = sizes ? shapeIn(sizes) : shape.slice();
  const data = sizes ? items.slice(0, lanes(dtype) * product(own)) : items.slice();
  data.shape = own;
  return data;
}
