// Reads the pprof data that formats/pprof/writer.cpp writes; formats/pprof/schema.h has the field numbers. A page always
// holds data of its own release, so only the current version is read, and ids are known to count up from 1.
import { ProtobufReader } from "./protobuf.js";
import { makeTimeline } from "./timeline.js";
import { visible } from "./wording.js";
/** @import { FunctionFacts, Measure, Profile, Tags } from "./profile.js" */
/** @import { Slot, Spans } from "./timeline.js" */

const PROFILE = {
  sampleType: 1,
  sample: 2,
  mapping: 3,
  location: 4,
  function: 5,
  string: 6,
  comment: 13,
  slots: 100,
  source: 101,
  tagStacks: 102,
  calls: 103,
};
const SAMPLE = { locations: 1, values: 2, label: 3, spans: 100 };
const LABEL = { key: 1, text: 2, number: 3, stack: 100 };
const CALLS = { key: 1, name: 2, label: 3, entries: 4, hasStart: 1, isCut: 2 };
const LOCATION = { mapping: 2, line: 4 };
const SOURCE = { file: 1, line: 2, text: 3 };

/** @typedef {{ key: number, isText: boolean, value: number, stack: number }} Label */

/**
 * The lines of a file, in the encoding that its first or second line declares, as in PEP 263.
 * @param {Map<number, Uint8Array>} lines
 */
function decodeSource(lines) {
  const start = [1, 2].map((number) => new TextDecoder().decode(lines.get(number))).join("\n");
  const declared = /^[ \t\f]*#.*?coding[:=][ \t]*([-\w.]+)/m.exec(start)?.[1] ?? "utf-8";
  let decoder = new TextDecoder();
  try {
    decoder = new TextDecoder(declared.replace(/^latin[-_]/i, "latin").replaceAll("_", "-"));
  } catch {
    // Python knows more encodings than browsers do.
  }
  return new Map([...lines].map(([number, bytes]) => [number, decoder.decode(bytes)]));
}

class PprofReader {
  #reader;
  #decoder = new TextDecoder();
  // The string table comes last, so the fields below hold indexes into it, which `profile` looks up.
  /** @type {string[]} */
  #strings = [];
  /** @type {{ type: number, unit: number }[]} */
  #sampleTypes = [];
  /** @type {number[]} */
  #comments = [];
  /** @type {Map<number, number>} By the mapping's id. */
  #mappingNames = new Map();
  /** @type {{ name: number, file: number, line: number }[]} */
  #functions = [];
  /** @type {{ id: number, line: number, mapping: number }[]} `id` is the index of the location's function. */
  #locations = [];
  /** @type {{ file: number, lines: Map<number, Uint8Array> }[]} */
  #sources = [];
  /** @type {Label[][]} */
  #tagSets = [];
  /** The holders' stacks, as a tree. The first is the empty one. */
  #tagStacks = [{ caller: 0, frame: 0 }];
  /** @type {{ key: number, name: number, labels: Label[], calls: { start: number, length: number, isCut: boolean }[] }[]} */
  #callGroups = [];

  #items;
  #starts = [0];
  /** @type {number[]} */
  #tagSetOf = [];
  // A sample has its count and then its weight, or only one of the two.
  /** @type {number[]} */
  #firstValues = [];
  /** @type {number[]} */
  #lastValues = [];
  /** @type {Slot[]} */
  #slots = [];
  /** @type {Spans} */
  #spans = { entry: [], first: [], last: [], samples: [], weight: [] };

  /** @param {Uint8Array} bytes */
  constructor(bytes) {
    const reader = (this.#reader = new ProtobufReader(bytes));
    // Each frame of each stack takes at least a byte of the file, so this has room for them all.
    this.#items = new Int32Array(bytes.length);
    while (reader.more()) {
      reader.field((field) => {
        if (field === PROFILE.sample) this.#readSample();
        else if (field === PROFILE.sampleType) this.#readSampleType();
        else if (field === PROFILE.mapping) this.#readMapping();
        else if (field === PROFILE.location) this.#readLocation();
        else if (field === PROFILE.function) this.#readFunction();
        else if (field === PROFILE.string) this.#strings.push(visible(this.#decoder.decode(reader.bytes())));
        else if (field === PROFILE.comment) reader.each(() => this.#comments.push(reader.number()));
        else if (field === PROFILE.slots) this.#readSlots();
        else if (field === PROFILE.source) this.#readSource();
        else if (field === PROFILE.tagStacks) this.#readTagStacks();
        else if (field === PROFILE.calls) this.#readCalls();
      });
    }
  }

  /**
   * @param {FunctionFacts} facts
   * @returns {Profile}
   */
  profile({ origins, shortPaths, shortPathOf }) {
    const strings = this.#strings;
    const functions = this.#functions.map(({ name, file, line }, id) => ({
      name: strings[name],
      file: strings[file],
      shortPath: visible(shortPaths[shortPathOf[id]]),
      line,
      origin: Number(origins[id]),
    }));
    for (const { id, mapping } of this.#locations) {
      // A mapping's name is a native module, or the frame's kind in brackets, which for JIT code precedes a module.
      const module = strings[this.#mappingNames.get(mapping) ?? 0];
      functions[id].file ||= module.replace(/^\[(python|marker|group|jit)\]/, "");
    }
    /** @type {(labels: Label[]) => Tags} */
    const tagsOf = (labels) =>
      new Map(labels.map(({ key, isText, value }) => [strings[key], isText ? strings[value] : String(value)]));
    // The holders' stacks have a copy of each of their functions. Every frame gets the first of its kind.
    const identities = functions.map(({ name, file, line, origin }) => `${origin} ${line} ${name}\n${file}`);
    const firstIds = new Map(identities.map((identity, id) => /** @type {const} */ ([identity, id])).reverse());
    const hasCopies = this.#tagStacks.length > 1;
    return {
      stacks: {
        functions,
        frameFunction: Int32Array.from(this.#locations, ({ id }) =>
          hasCopies ? (firstIds.get(identities[id]) ?? id) : id,
        ),
        frameLine: Int32Array.from(this.#locations, ({ line }) => line),
        starts: new Int32Array(this.#starts),
        frames: this.#items.subarray(0, this.#starts.at(-1)),
      },
      tagSetOf: this.#tagSetOf,
      tagSets: this.#tagSets.map(tagsOf),
      holders: this.#tagSets.map((labels) => this.#holderIn(labels)),
      weights: new Float64Array(this.#lastValues),
      samples: strings[this.#sampleTypes[0].type] === "samples" ? new Float64Array(this.#firstValues) : null,
      measure: this.#measure(),
      timeline: makeTimeline(this.#slots, this.#spans, this.#comment("holes") !== ""),
      resident: this.#resident(),
      calls: this.#callGroups.flatMap(({ key, name, labels, calls }) => {
        const thread = tagsOf(labels);
        return calls.map((call) => ({ key: strings[key], name: strings[name], thread, ...call }));
      }),
      sources: new Map(this.#sources.map(({ file, lines }) => [strings[file], decodeSource(lines)])),
      hasMergedLines: this.#comment("merged_lines") !== "",
      isOfHolders: this.#comment("holders") !== "",
    };
  }

  /** @param {Label[]} labels */
  #holderIn(labels) {
    const frames = [];
    let stack = labels.find((label) => label.stack > 0)?.stack ?? 0;
    for (; stack > 0; stack = this.#tagStacks[stack].caller) frames.push(this.#tagStacks[stack].frame);
    return frames.reverse();
  }

  /** See `kResidentPrefix` in formats/pprof/schema.h. */
  #resident() {
    return this.#comments.flatMap((comment) => {
      const [, pid, words] = /^#resident\.\d+=(\d+) (.*)/.exec(this.#strings[comment]) ?? [];
      const pairs = words?.split(" ").map((word) => word.split(":").map(Number));
      return pairs ? [{ pid, points: pairs.map(([time, size]) => ({ time: time * 1e6, bytes: size * 1024 })) }] : [];
    });
  }

  /** @returns {Measure} */
  #measure() {
    const { type, unit } = this.#sampleTypes[this.#sampleTypes.length - 1];
    if (this.#strings[unit] === "nanoseconds") return { kind: "time" };
    if (this.#strings[unit] === "bytes") return { kind: "bytes" };
    if (this.#strings[type] === "samples") return { kind: "samples" };
    return {
      kind: "amount",
      decimals: Number(this.#comment("weight_decimals")),
      name: this.#comment("weight_measure"),
    };
  }

  /**
   * The value of the comment `#KEY=VALUE`, or "" if there is none.
   * @param {string} key
   */
  #comment(key) {
    const prefix = `#${key}=`;
    const texts = this.#comments.map((comment) => this.#strings[comment]);
    return texts.find((text) => text.startsWith(prefix))?.slice(prefix.length) ?? "";
  }

  #readSampleType() {
    const [, type, unit] = this.#reader.numbers(2);
    this.#sampleTypes.push({ type, unit });
  }

  #readSample() {
    const reader = this.#reader;
    const items = this.#items;
    const entry = this.#tagSetOf.length;
    let end = this.#starts[entry];
    /** @type {Label[]} */
    const labels = [];
    // There may be a million samples, so this loop does without the callbacks of `message`.
    const outer = reader.enter();
    while (reader.more()) {
      const field = reader.number() >>> 3;
      if (field === SAMPLE.locations) {
        end = reader.packed(items, end);
      } else if (field === SAMPLE.values) {
        const sample = reader.enter();
        const first = reader.number();
        this.#firstValues.push(first);
        this.#lastValues.push(reader.more() ? reader.number() : first);
        reader.leave(sample);
      } else if (field === SAMPLE.label) {
        labels.push(this.#readLabel());
      } else if (field === SAMPLE.spans) {
        this.#readSpans(entry);
      } else {
        throw new Error(`a sample has the unknown field ${field}`);
      }
    }
    reader.leave(outer);
    // pprof lists the innermost frame first, by ids that count from 1. The page wants indexes, outermost first.
    for (let low = this.#starts[entry], high = end - 1; low <= high; ++low, --high) {
      const inner = items[low];
      items[low] = items[high] - 1;
      items[high] = inner - 1;
    }
    this.#starts.push(end);
    // The writer sorts samples by tag set. If a set did come twice, it would only be listed twice, which is harmless.
    const previous = this.#tagSets.at(-1);
    const isSame =
      previous?.length === labels.length &&
      previous.every(
        ({ key, value, stack }, at) =>
          key === labels[at].key && value === labels[at].value && stack === labels[at].stack,
      );
    if (!isSame) this.#tagSets.push(labels);
    this.#tagSetOf.push(this.#tagSets.length - 1);
  }

  #readLabel() {
    const label = { key: 0, isText: true, value: 0, stack: 0 };
    const reader = this.#reader;
    const outer = reader.enter();
    while (reader.more()) {
      const field = reader.number() >>> 3;
      const value = reader.number();
      if (field === LABEL.key) label.key = value;
      else if (field === LABEL.stack) label.stack = value;
      else label.value = value;
      if (field === LABEL.number) label.isText = false;
    }
    reader.leave(outer);
    return label;
  }

  /** @param {number} entry */
  #readSpans(entry) {
    const reader = this.#reader;
    const { entry: entries, first, last, samples, weight } = this.#spans;
    const outer = reader.enter();
    for (let slot = 0; reader.more();) {
      entries.push(entry);
      first.push((slot += reader.number()));
      last.push(slot + reader.number() - 1);
      samples.push(reader.number());
      weight.push(reader.number());
    }
    reader.leave(outer);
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
      const [ticks, covered] = [reader.number(), reader.number()];
      // A slot without length counts as a nanosecond, so that its samples still fall inside a range around it.
      this.#slots.push(end > start ? { start, end, ticks, covered } : { start, end: start + 1, ticks, covered: 1 });
    });
  }

  #readSource() {
    const reader = this.#reader;
    const source = { file: 0, lines: new Map() };
    let line = 0;
    reader.message((field) => {
      if (field === SOURCE.file) source.file = reader.number();
      if (field === SOURCE.line) line = reader.number();
      if (field === SOURCE.text) source.lines.set(line, reader.bytes());
    });
    this.#sources.push(source);
  }

  #readTagStacks() {
    const [reader, stacks] = [this.#reader, this.#tagStacks];
    reader.each(() => stacks.push({ caller: stacks.length - reader.number(), frame: reader.number() - 1 }));
  }

  #readCalls() {
    const reader = this.#reader;
    const group = this.#callGroups[this.#callGroups.push({ key: 0, name: 0, labels: [], calls: [] }) - 1];
    const readCall = () => {
      const [flags, start, length] = [reader.number(), reader.signedNumber(), reader.number(), reader.number()];
      if (flags & CALLS.hasStart) group.calls.push({ start, length, isCut: Boolean(flags & CALLS.isCut) });
    };
    reader.message((field) => {
      if (field === CALLS.key) group.key = reader.number();
      if (field === CALLS.name) group.name = reader.number();
      if (field === CALLS.label) group.labels.push(this.#readLabel());
      if (field === CALLS.entries) reader.each(readCall);
    });
  }
}

/**
 * @param {Uint8Array} bytes Already decompressed.
 * @param {FunctionFacts} facts
 */
export function readPprof(bytes, facts) {
  return new PprofReader(bytes).profile(facts);
}
