// Which threads did nothing but wait. A sample does not say whether its thread ran, so this goes by where it stood.
import { ORIGIN } from "./profile.js";
/** @import { Func, Profile } from "./profile.js" */

const IDLE_SHARE = 0.99;

/** The functions of `threading` in which a thread waits for another. */
const JOINS = ["join", "_wait_for_tstate_lock", "_shutdown"];

/** Functions of the standard library that are innermost while they block. Before 3.11 a name lacks its class. */
const WAITING_FUNCTIONS = [
  { file: "/threading.py", names: ["wait", ...JOINS] },
  { file: "/selectors.py", names: ["select"] },
  { file: "/socket.py", names: ["accept"] },
  { file: "/subprocess.py", names: ["_try_wait"] },
  { file: "/concurrent/futures/thread.py", names: ["_worker"] },
  { file: "/multiprocessing/connection.py", names: ["_recv"] },
  { file: "/multiprocessing/synchronize.py", names: ["__enter__"] },
  { file: "/multiprocessing/popen_fork.py", names: ["poll"] },
  { file: "/multiprocessing/pool.py", names: ["_handle_tasks"] },
];

/** A line that is one such call and nothing else. */
const WAITING_LINE = /^\s*(while \w+: *)?(time\.sleep|sleep|signal\.pause)\([^()]*\)\s*(#.*)?$/;

/** @param {Func} func */
function bareName({ name }) {
  return name.slice(name.lastIndexOf(".") + 1);
}

/** @param {Func} func */
function isWaitingFunction(func) {
  const { file, origin } = func;
  const bare = bareName(func);
  return (
    origin === ORIGIN.stdlib && WAITING_FUNCTIONS.some((wait) => file.endsWith(wait.file) && wait.names.includes(bare))
  );
}

/**
 * By thread: whether its innermost Python frame was a wait in nearly all its samples. What the program's main thread
 * waits for may be just what takes the time, so it is idle only if it waits for other threads.
 * @param {Profile} profile
 */
export function findIdleThreads({ functions, frameFunction, frameLine, stacks, threads, threadOf, counts, sources }) {
  const frameWaits = frameFunction.map((id, frame) => {
    const text = sources.get(functions[id].file)?.get(frameLine[frame]) ?? "";
    return Number(isWaitingFunction(functions[id]) || WAITING_LINE.test(text));
  });
  const firstPid = threads.reduce((least, { pid }) => (pid > 0 && pid < least ? pid : least), Infinity);
  const all = new Float64Array(threads.length);
  const waiting = new Float64Array(threads.length);
  counts.forEach((count, stack) => {
    let at = stacks.starts[stack + 1] - 1;
    while (at >= stacks.starts[stack] && functions[frameFunction[stacks.items[at]]].origin === ORIGIN.native) --at;
    all[threadOf[stack]] += count;
    if (at < stacks.starts[stack] || !frameWaits[stacks.items[at]]) return;
    const isMain = threads[threadOf[stack]].tid === firstPid;
    if (!isMain || JOINS.includes(bareName(functions[frameFunction[stacks.items[at]]]))) waiting[threadOf[stack]] += count;
  });
  return threads.map((_, thread) => all[thread] > 0 && waiting[thread] >= IDLE_SHARE * all[thread]);
}
