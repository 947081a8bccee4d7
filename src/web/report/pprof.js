// Reads the pprof that output/pprof.cpp writes. docs/formats.md describes it.
import { ProtobufReader } from "./protobuf.js";
import { visible } from "./wording.js";
/** @import { Profile, Thread, Timeline } from "./profile.js" */

// The numbers of the fields.
const TOP = { sample: 2, mapping: 3, location: 4, function: 5, string: 6, period: 12, slots: 100, source: 101 };
const SAMPLE = { locations: 1, values: 2, label: 3, spans: 100 };
const LOCATION = { mapping: 2, line: 4 };
const SOURCE = { file: 1, line: 2, text: 3 };

class PprofReader {
  #reader;
  #decoder = new TextDecoder();
  // Until the end, a text is its index in here.
  /** @type {string[]} */
  #strings = [];
  /** @type {Map<number, number>} */
  #mappingNames = new Map();
  /** @type {{ name: number, file: number, line: number }[]} */
  #functions = [];
  /** @type {{ id: number, line: number, mapping: number }[]} */
  #locations = [];
  /** @type {{ file: number, lines: Map<number, string> }[]} */
  #sources = [];
  /** @type {number[][]} Of each thread: the key and the value of each label, in turn. */
  #threads = [];
  #period = 0;

  #items;
  #starts = [0];
  /** @type {number[]} */
  #threadOf = [];
  /** @type {number[]} */
  #counts = [];
  /** @type {Timeline} */
  #timeline = { slots: [], spans: { stack: [], first: [], last: [], perTick: [] }, seconds: 0 };

  /** @param {Uint8Array} bytes */
  constructor(bytes) {
    const reader = (this.#reader = new ProtobufReader(bytes));
    // A frame takes at least a byte.
    this.#items = new Int32Array(bytes.length);
    while (reader.more()) {
      reader.field((field) => {
        if (field === TOP.sample) this.#readSample();
        else if (field === TOP.mapping) this.#readMapping();
        else if (field === TOP.location) this.#readLocation();
        else if (field === TOP.function) this.#readFunction();
        else if (field === TOP.string) this.#strings.push(visible(this.#decoder.decode(reader.bytes())));
        else if (field === TOP.period) this.#period = reader.number();
        else if (field === TOP.slots) this.#readSlots();
        else if (field === TOP.source) this.#readSource();
      });
    }
  }

  /**
   * @param {string} origins
   * @returns {Profile}
   */
  profile(origins) {
    const strings = this.#strings;
    const functions = this.#functions.map(({ name, file, line }, id) => {
      return { name: strings[name], file: strings[file], line, origin: Number(origins[id]) };
    });
    for (const { id, mapping } of this.#locations) {
      const module = strings[this.#mappingNames.get(mapping) ?? 0];
      functions[id].file ||= module.replace(/^\[(python|marker|group|jit)\]/, "");
    }
    return {
      functions,
      frameFunction: Int32Array.from(this.#locations, ({ id }) => id),
      frameLine: Int32Array.from(this.#locations, ({ line }) => line),
      stacks: { starts: new Int32Array(this.#starts), items: this.#items.subarray(0, this.#starts.at(-1)) },
      threadOf: this.#threadOf,
      counts: this.#counts,
      threads: this.#threads.map((labels) => this.#thread(labels)),
      timeline: this.#finishTimeline(),
      sampleSeconds: this.#period / 1e9,
      sources: new Map(this.#sources.map(({ file, lines }) => [strings[file], lines])),
    };
  }

  #readSample() {
    const reader = this.#reader;
    const items = this.#items;
    const { spans } = this.#timeline;
    const stack = this.#counts.length;
    let end = this.#starts[stack];
    let slot = 0;
    const known = this.#threads.at(-1);
    /** @type {number[]} */
    const labels = [];
    reader.message((field) => {
      if (field === SAMPLE.locations) {
        end = reader.packed(items, end);
      } else if (field === SAMPLE.values) {
        reader.each(() => {
          const value = reader.number();
          this.#counts[stack] ??= value;
        });
      } else if (field === SAMPLE.label) {
        // A label has a key, and a text or a number.
        reader.message(() => labels.push(reader.number()));
      } else if (field === SAMPLE.spans) {
        reader.each(() => {
          spans.stack.push(stack);
          spans.first.push((slot += reader.number()));
          spans.last.push(slot + reader.number() - 1);
          spans.perTick.push(reader.number());
        });
      }
    });
    // The file has the innermost first, and counts from 1.
    for (let low = this.#starts[stack], high = end - 1; low <= high; ++low, --high) {
      const inner = items[low];
      items[low] = items[high] - 1;
      items[high] = inner - 1;
    }
    this.#starts.push(end);
    // The samples of a thread come together.
    if (known?.length !== labels.length || known.some((value, at) => value !== labels[at])) this.#threads.push(labels);
    this.#threadOf.push(this.#threads.length - 1);
  }

  #readMapping() {
    const [, id, , , , name] = this.#reader.numbers(5);
    this.#mappingNames.set(id, name);
  }

  #readLocation() {
    const location = { id: 0, line: 0, mapping: 0 };
    this.#reader.message((field) => {
      if (field === LOCATION.mapping) location.mapping = this.#reader.number();
      if (field !== LOCATION.line) return;
      const [, id, line] = this.#reader.numbers(2);
      location.id = id - 1;
      location.line = line;
    });
    this.#locations.push(location);
  }

  #readFunction() {
    const [, , name, , file, line] = this.#reader.numbers(5);
    this.#functions.push({ name, file, line });
  }

  #readSlots() {
    const reader = this.#reader;
    let end = 0;
    reader.each(() => {
      const start = end + reader.signedNumber();
      end = start + reader.number();
      this.#timeline.slots.push({ start: start / 1e9, end: Math.max(end, start + 1) / 1e9, ticks: reader.number() });
    });
  }

  #readSource() {
    const reader = this.#reader;
    const source = { file: 0, lines: new Map() };
    let line = 0;
    reader.message((field) => {
      if (field === SOURCE.file) source.file = reader.number();
      if (field === SOURCE.line) line = reader.number();
      if (field === SOURCE.text) source.lines.set(line, this.#decoder.decode(reader.bytes()));
    });
    this.#sources.push(source);
  }

  /**
   * @param {number[]} labels
   * @returns {Thread}
   */
  #thread(labels) {
    /** @param {string} name */
    const label = (name) => labels.find((_, at) => at % 2 === 1 && this.#strings[labels[at - 1]] === name) ?? 0;
    return { pid: label("pid"), tid: label("tid"), name: this.#strings[label("thread")] };
  }

  /** Until now, `perTick` has held each span's whole count. */
  #finishTimeline() {
    const { slots, spans } = this.#timeline;
    if (slots.length === 0) return null;
    const before = [0];
    slots.forEach(({ ticks }, slot) => before.push(before[slot] + ticks));
    spans.perTick = spans.perTick.map(
      (count, at) => count / (before[spans.last[at] + 1] - before[spans.first[at]] || 1),
    );
    return { slots, spans, seconds: slots.reduce((latest, { end }) => Math.max(latest, end), 0) };
  }
}

/**
 * @param {Uint8Array} bytes Not compressed.
 * @param {string} origins A digit for each function.
 */
export function readPprof(bytes, origins) {
  return new PprofReader(bytes).profile(origins);
}
