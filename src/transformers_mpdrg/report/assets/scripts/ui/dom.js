// Making elements and labels. Chat text reaches the page only as text nodes and attribute values, never as markup.

import { NONE } from "../model/chat.js";
import { colourOf } from "../model/threads.js";

const NOTICE_MILLISECONDS = 5000;

let noticeTimer;

export const byId = (id) => document.getElementById(id);

/** A new element with these properties and children. Children that are false or empty are left out. */
export function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.filter(Boolean));
  return node;
}

/** Give a node the colour of a message's thread, which the styles read as `--thread`. */
export function paint(node, message) {
  const colour = colourOf(message);
  node.style.setProperty("--thread", colour === NONE ? "var(--faint)" : `var(--colour-${colour})`);
  return node;
}

export const percent = (share) => `${Math.round(100 * share)}%`;
export const numeral = (count) => count.toLocaleString("en");
export const counted = (count, noun) => `${numeral(count)} ${noun}${count === 1 ? "" : "s"}`;

/** A small bar, and its share as a percentage. */
export function meter(share) {
  const bar = element("span", { className: "meter" });
  bar.style.setProperty("--share", percent(share));
  return [bar, percent(share)];
}

/** Show a short notice for a few seconds. */
export function notify(text) {
  byId("notice").textContent = text;
  clearTimeout(noticeTimer);
  noticeTimer = setTimeout(() => (byId("notice").textContent = ""), NOTICE_MILLISECONDS);
}
