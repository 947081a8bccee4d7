// The selector of processes and threads, and the switch that hides the idle ones.
import { byId, make } from "./dom.js";
import { withCommas } from "./wording.js";
/** @import { Thread } from "./profile.js" */

export class ThreadPicker {
  #select = byId("threads", HTMLSelectElement);
  #hideIdle = byId("hide-idle", HTMLInputElement);
  #idle;
  /** @type {number[][]} The threads of each option. */
  #choices = [];

  /**
   * @param {Thread[]} threads
   * @param {boolean[]} idle
   * @param {() => void} onChange
   */
  constructor(threads, idle, onChange) {
    this.#idle = idle;
    /** @type {Map<number, number[]>} */
    const processes = new Map();
    threads.forEach(({ pid }, thread) => processes.get(pid)?.push(thread) ?? processes.set(pid, [thread]));
    const several = processes.size > 1;
    const all = several ? `All ${withCommas(processes.size)} processes` : `All ${withCommas(threads.length)} threads`;
    if (threads.length !== 1) this.#offer(this.#select, all, [...threads.keys()]);
    for (const [pid, members] of [...processes].sort(([a], [b]) => a - b)) {
      /** @type {HTMLElement} */
      let parent = this.#select;
      if (several) {
        const label = pid ? `Process ${pid}` : "Unknown process";
        parent = this.#select.appendChild(Object.assign(make("optgroup", ""), { label }));
        this.#offer(parent, `${label}, all threads`, members);
      }
      for (const thread of members.sort(
        (a, b) => Number(idle[a]) - Number(idle[b]) || threads[a].tid - threads[b].tid,
      )) {
        const { name, tid } = threads[thread];
        const label = tid ? `${name || "Thread"} (${tid})` : name || "Threads not told apart";
        this.#offer(parent, idle[thread] ? `${label}, idle` : label, [thread]);
      }
    }
    this.#select.disabled = threads.length < 2;

    const idleCount = idle.filter(Boolean).length;
    this.#hideIdle.checked = idleCount > 0 && idleCount < threads.length;
    this.#hideIdle.disabled = !this.#hideIdle.checked;
    if (this.#hideIdle.checked) byId("idle-label").append(` (${withCommas(idleCount)})`);
    this.#select.addEventListener("change", onChange);
    this.#hideIdle.addEventListener("change", onChange);
  }

  /**
   * A choice of nothing but idle threads shows them, whatever the switch says.
   * @returns {(thread: number) => boolean}
   */
  filter() {
    const chosen = this.#choices[this.#select.selectedIndex];
    const busy = chosen.filter((thread) => !this.#idle[thread]);
    const shown = new Set(this.#hideIdle.checked && busy.length > 0 ? busy : chosen);
    return (thread) => shown.has(thread);
  }

  /**
   * @param {HTMLElement} parent
   * @param {string} label
   * @param {number[]} threads
   */
  #offer(parent, label, threads) {
    parent.append(make("option", "", label));
    this.#choices.push(threads);
  }
}
