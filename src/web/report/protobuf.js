// Reads Protocol Buffers whose fields are all varints or length-delimited, as those of our pprof files are.
//
// This is not a library because the build compiles the page's script into the program, and must need only Debian's
// packages and no Node. Debian 12 has no protobuf reader for JavaScript (neither pbf, protobuf.js nor google-protobuf),
// so a library would be a copy in our tree that no package manager updates. The page reads only what the same release
// wrote; every file from elsewhere is read in C++, by protozero.

export class ProtobufReader {
  #bytes;
  #at = 0;
  #end;

  /** @param {Uint8Array} bytes */
  constructor(bytes) {
    this.#bytes = bytes;
    this.#end = bytes.length;
  }

  /** Whether the message or the packed list that is being read has bytes left. */
  more() {
    return this.#at < this.#end;
  }

  /** An unsigned varint. It is exact up to 2^53. */
  number() {
    if (this.#at < this.#end && this.#bytes[this.#at] < 128) return this.#bytes[this.#at++];
    let value = 0;
    for (let scale = 1; this.#at < this.#end; scale *= 128) {
      const byte = this.#bytes[this.#at++];
      value += (byte & 127) * scale;
      if (byte < 128) return value;
    }
    throw new Error(`a number is cut off at byte ${this.#at}`);
  }

  /** A zigzag-encoded varint. */
  signedNumber() {
    const zigzag = this.number();
    return zigzag % 2 === 0 ? zigzag / 2 : -(zigzag + 1) / 2;
  }

  bytes() {
    const end = this.#endOfField();
    return this.#bytes.subarray(this.#at, (this.#at = end));
  }

  /**
   * Copies a packed list of numbers below 2^31 into `list` from index `place` on, and returns the index after them.
   * @param {Int32Array} list
   * @param {number} place
   */
  packed(list, place) {
    const end = this.#endOfField();
    const bytes = this.#bytes;
    for (let at = this.#at, value = 0, shift = 0; at < end; ++at) {
      value |= (bytes[at] & 127) << shift;
      shift += 7;
      if (bytes[at] >= 128) continue;
      list[place++] = value;
      value = shift = 0;
    }
    this.#at = end;
    return place;
  }

  /**
   * Calls `read` until it has used up a packed list or a nested message.
   * @param {() => void} read
   */
  each(read) {
    const outer = this.enter();
    while (this.more()) read();
    this.leave(outer);
  }

  /** Begins to read a packed list or a nested message. Returns what `leave` takes. */
  enter() {
    const outer = this.#end;
    this.#end = this.#endOfField();
    return outer;
  }

  /** @param {number} outer */
  leave(outer) {
    this.#at = this.#end;
    this.#end = outer;
  }

  /**
   * Calls `read` with the number of the next field. If `read` does not consume the field's value, it is skipped.
   * @param {(field: number) => void} read
   */
  field(read) {
    const tag = this.number();
    const start = this.#at;
    read(tag >>> 3);
    if (this.#at !== start) return;
    if ((tag & 7) === 0) this.number();
    else if ((tag & 7) === 2) this.#at = this.#endOfField();
    else throw new Error(`an unknown kind of field at byte ${start}`);
  }

  /**
   * Calls `read`, as `field` does, for each field of a nested message.
   * @param {(field: number) => void} read
   */
  message(read) {
    this.each(() => this.field(read));
  }

  /**
   * The values of a nested message's fields 1 to `count`, indexed by field number. They must be varints; an absent
   * field gives 0.
   * @param {number} count
   */
  numbers(count) {
    /** @type {number[]} */
    const values = new Array(count + 1).fill(0);
    this.message((field) => {
      if (field <= count) values[field] = this.number();
    });
    return values;
  }

  #endOfField() {
    const length = this.number();
    if (length > this.#end - this.#at) throw new Error(`a field is cut off at byte ${this.#at}`);
    return this.#at + length;
  }
}
