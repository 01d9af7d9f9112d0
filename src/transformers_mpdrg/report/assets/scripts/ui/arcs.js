// The dots and arcs in the margin, from each message to its parents.

import { isSystem } from "../model/chat.js";
import { confidenceOf, isUnsure, linkSource, parentsOf, startsThread } from "../model/links.js";
import { childrenOf, isAlone, threadOf } from "../model/threads.js";
import { view } from "../model/view.js";
import { byId, paint } from "./dom.js";

const DOT_INSET = 10; // From the margin's right edge.
const DOT_DROP = 15; // From the top of a message to the middle of its first line.
const OFF_SCREEN = 400; // How far past the drawn rows an arc to an undrawn row runs.
const HALF_WIDTH_ROWS = 5; // An arc across this many rows takes half the margin.
// An arc that only passes by is drawn if it ends this near. All of a long thread's arcs would fill the margin.
const PASSING_ROWS = 200;
const FAINTEST = 0.45;

/** Draw the arcs for the rows that a VirtualList of messages has now. */
export function drawArcs(list) {
  const drawn = [...list.rows.keys()].sort((one, other) => one - other);
  const [first, last] = [drawn[0], drawn.at(-1)];
  const x = list.container.offsetLeft - DOT_INSET;
  const yOf = (message) => {
    if (list.rows.has(message)) return list.rows.get(message).querySelector(".message").offsetTop + DOT_DROP;
    return message < first ? -OFF_SCREEN : list.container.offsetHeight + OFF_SCREEN;
  };

  const nearby = list.items.slice(list.indexNear(first), list.indexNear(last) + PASSING_ROWS);
  const replies = drawn.flatMap((message) => childrenOf(message).slice(0, PASSING_ROWS));
  const arcs = [];
  for (const message of new Set([...nearby, ...replies])) {
    for (const parent of parentsOf(message)) {
      const [above, below] = [Math.min(parent, message), Math.max(parent, message)];
      if (above > last || below < first || !list.has(above) || !list.has(below)) continue;
      const rows = list.indexNear(below) - list.indexNear(above);
      arcs.push(arc(message, { x, top: yOf(above), bottom: yOf(below), rows }));
    }
  }
  const dotted = drawn.filter((message) => !isSystem(message) || !isAlone(message));
  const dots = dotted.map((message) => dot(message, x, yOf(message)));

  byId("arcs").style.top = list.container.style.top;
  byId("arcs").classList.toggle("has-selection", list.has(view.selected));
  byId("arcs").replaceChildren(...arcs, ...dots);
}

/** A quarter turn out of the upper dot, a straight run, and a quarter turn into the lower one. */
function arc(message, { x, top, bottom, rows }) {
  const width = ((x - DOT_INSET / 2) * rows) / (rows + HALF_WIDTH_ROWS);
  const bend = Math.min((bottom - top) / 2, 2 * width);
  const turn = (across) => `a${width} ${bend} 0 0 0 ${across} ${bend}`;
  const predictedStyle = isUnsure(message) ? "unsure" : "";
  return shape("path", message, {
    d: `M${x} ${top}${turn(-width)}V${bottom - bend}${turn(width)}`,
    class: linkSource(message) === "predicted" ? predictedStyle : "given",
    "stroke-opacity": FAINTEST + (1 - FAINTEST) * confidenceOf(message),
  });
}

function dot(message, x, y) {
  const look = startsThread(message) ? { class: "start", r: 4 } : { r: 2.5 };
  return shape("circle", message, { cx: x, cy: y, ...look });
}

function shape(tag, message, attributes) {
  const node = document.createElementNS(byId("arcs").namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.classList.toggle("aside", threadOf(message) !== threadOf(view.selected));
  return paint(node, message);
}
