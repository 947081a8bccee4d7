// The table of the requests, jobs, tests and calls that the recording has timed. A row leads to what that one did.
import { byId, make, makeName } from "./dom.js";
import { changeDetector } from "./memo.js";
import { TableView } from "./table_view.js";
import { processId, threadId, threadLabel } from "./threads.js";
import { NO_ZOOM } from "./view.js";
import { timeText } from "./wording.js";
/** @import { Call } from "./profile.js" */
/** @import { Panel } from "./scene.js" */
/** @import { View, ViewStore } from "./view.js" */

/**
 * Whether the view's threads, range and choice of a route, job or test let a call through.
 * @param {Call} call
 * @param {View} view
 */
function isCallInView({ key, name, thread, start, length }, { threads, where, range }) {
  return (
    (threads.length === 0 || threads.includes(threadId(thread)) || threads.includes(processId(thread))) &&
    where.every((choice) => !choice.startsWith(`${key}=`) || choice === `${key}=${name}`) &&
    (range.length < 2 || (start < range[1] && start + length > range[0]))
  );
}

/**
 * @param {Call[]} calls
 * @param {ViewStore} store
 * @returns {Panel}
 */
export function requestsPanel(calls, store) {
  byId("requests-tab").hidden = false;
  const table = new TableView(
    byId("requests"),
    [
      {
        title: "Length",
        style: "short",
        key: (row) => calls[row].length,
        cell: (row) => make("td", "", (calls[row].isCut ? "> " : "") + timeText(calls[row].length)),
      },
      {
        title: "Start",
        style: "short",
        key: (row) => calls[row].start,
        cell: (row) => make("td", "aside", timeText(Math.max(0, calls[row].start))),
      },
      {
        title: "Name",
        style: "text",
        key: (row) => calls[row].name,
        cell: (row) => make("td", "", makeName(calls[row].name)),
      },
      {
        title: "Thread",
        style: "text place",
        key: (row) => threadLabel(calls[row].thread),
        cell: (row) => make("td", "aside", makeName(threadLabel(calls[row].thread))),
      },
    ],
    (call) => store.step({ call, chosen: -1, ...NO_ZOOM }, "call"),
  );
  const hasChanged = changeDetector();
  return {
    show({ view }) {
      if (view.list !== "requests") return;
      if (hasChanged(view.threads, view.where, view.range)) {
        table.show([...calls.keys()].filter((row) => isCallInView(calls[row], view)));
      }
      table.mark(view.call, true);
    },
  };
}
