// Reads a trace with the engine of Chrome's developer tools. Prints each thread's calls, with times in microseconds.
import process from "node:process";

import { analyzeTrace } from "@paulirish/trace_engine/analyze-trace.mjs";

const { parsedTrace } = await analyzeTrace(process.argv[2]);
const threads = [...parsedTrace.data.Renderer.processes].flatMap(([pid, owner]) =>
  [...owner.threads].map(([tid, thread]) => ({
    pid,
    tid,
    name: thread.name,
    calls: thread.entries.map(({ name, ts, dur }) => ({ name, ts, dur })),
  })),
);
process.stdout.write(JSON.stringify(threads));
