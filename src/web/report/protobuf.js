// Reads Protocol Buffers that hold only varints and byte strings, as ours do.

export class ProtobufReader {
  #bytes;
  #at = 0;
  #end;

  /** @param {Uint8Array} bytes */
  constructor(bytes) {
    this.#bytes = bytes;
    this.#end = bytes.length;
  }

  /** Whether the message or the packed list that is being read goes on. */
  more() {
    return this.#at < this.#end;
  }

  /** Exact up to 2^53. */
  number() {
    let value = 0;
    for (let scale = 1; this.#at < this.#end; scale *= 128) {
      const byte = this.#bytes[this.#at++];
      value += (byte & 127) * scale;
      if (byte < 128) return value;
    }
    throw new Error(`a number is cut off at byte ${this.#at}`);
  }

  signedNumber() {
    const zigzag = this.number();
    return zigzag % 2 === 0 ? zigzag / 2 : -(zigzag + 1) / 2;
  }

  bytes() {
    const end = this.#endOfField();
    return this.#bytes.subarray(this.#at, (this.#at = end));
  }

  /**
   * Copies a packed list of numbers below 2^31 to a place in an array, and gives the place after it.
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
    const outer = this.#end;
    this.#end = this.#endOfField();
    while (this.more()) read();
    this.#end = outer;
  }

  /**
   * Hands the next field's number to `read`. The field is skipped unless that reads it.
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
   * The same for each field of a nested message.
   * @param {(field: number) => void} read
   */
  message(read) {
    this.each(() => this.field(read));
  }

  /**
   * The fields of a nested message, by number, up to `count`. They must be numbers. An absent one is 0.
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
