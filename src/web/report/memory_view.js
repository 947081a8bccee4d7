// The resident memory of each process over time, as one line each.
import { byId, freshContext } from "./dom.js";
import { themeColor } from "./theme.js";
import { hideTooltip, showTooltip } from "./tooltip.js";
import { sizeText, timeText } from "./wording.js";
/** @import { ResidentSeries } from "./profile.js" */

const MOST_PROCESSES_IN_TOOLTIP = 5;

/** @param {ResidentSeries} series */
function riseOf({ points }) {
  return points[points.length - 1].bytes - points[0].bytes;
}

export class MemoryView {
  #canvas = byId("memory", HTMLCanvasElement);
  #series;
  #length;
  #left;
  #peak = 1;

  /**
   * @param {ResidentSeries[]} series
   * @param {{ length: number, left: number }} [axis] The timeline's, in nanoseconds and pixels.
   */
  constructor(series, axis) {
    this.#series = [...series].sort((a, b) => riseOf(b) - riseOf(a));
    this.#length = axis?.length ?? Math.max(1, ...series.map(({ points }) => points[points.length - 1].time));
    this.#left = axis?.left ?? 0;
    for (const { points } of series) for (const { bytes } of points) this.#peak = Math.max(this.#peak, bytes);

    const { pid, points } = this.#series[0];
    const course = `${sizeText(points[0].bytes)} to ${sizeText(points[points.length - 1].bytes)}`;
    const which = series.length > 1 ? ` in process ${pid}, which grew most of ${series.length}` : "";
    byId("memory-course").textContent = `${course}${which}. Peak: ${sizeText(this.#peak)}`;
    byId("memory-panel").hidden = false;
    this.#canvas.addEventListener("pointermove", (event) => this.#describe(event));
    this.#canvas.addEventListener("pointerleave", hideTooltip);
    document.addEventListener("themechange", () => this.#draw());
    new ResizeObserver(() => this.#draw()).observe(this.#canvas);
  }

  /** It is the same in every view. */
  show() {}

  /** That of the timeline lacks its scroll bar. */
  #width() {
    return (byId("lanes").clientWidth || this.#canvas.clientWidth) - this.#left;
  }

  #draw() {
    const context = freshContext(this.#canvas);
    const [width, height] = [this.#width(), this.#canvas.clientHeight];
    context.fillStyle = themeColor("muted");
    context.fillRect(this.#left, height - 0.5, width, 0.5);
    for (const series of [...this.#series].reverse()) {
      const isFirst = series === this.#series[0];
      context.strokeStyle = themeColor(isFirst ? "accent" : "muted");
      context.lineWidth = isFirst ? 2 : 1;
      context.beginPath();
      for (const { time, bytes } of series.points) {
        context.lineTo(this.#left + (width * time) / this.#length, height - ((height - 2) * bytes) / this.#peak);
      }
      context.stroke();
    }
  }

  /** @param {PointerEvent} event */
  #describe(event) {
    const time = (this.#length * (event.offsetX - this.#left)) / this.#width();
    const lines = this.#series.flatMap(({ pid, points }) => {
      const last = points.filter((point) => point.time <= time).at(-1);
      return last && time <= points[points.length - 1].time ? [`Process ${pid}: ${sizeText(last.bytes)}`] : [];
    });
    if (lines.length === 0) hideTooltip();
    else showTooltip(event, [`At ${timeText(time)}`, ...lines.slice(0, MOST_PROCESSES_IN_TOOLTIP)]);
  }
}
