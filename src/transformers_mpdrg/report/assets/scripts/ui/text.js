// A message's text, with its code, its opening mentions and the search's hits set off.

import { chat } from "../model/chat.js";
import { findTerms, fold, searchTerms } from "../model/search.js";
import { view } from "../model/view.js";
import { element } from "./dom.js";

const CODE = /\n?```(?:[\w+#-]*\n)?(?<block>[^]+?)\n?```\n?|`(?<inline>[^`\n]+)`/g;
const AT_MENTION = /^@\S+/;
const NICK_AND_COLON = /^[^\s:]+:(?=\s)/;
const FIRST_WORDS = /^(?:\S+\s*){1,4}/;
const PREVIEW_LENGTH = 160;

// Without the number that tells namesakes apart, which nobody types.
const speakerNames = new Set(chat.speakers.map((name) => fold(name.replace(/ \(\d+\)$/, ""))));

export function textNode(text) {
  const node = element("div", { className: "text", dir: "auto" });
  // The browser takes a text's direction from its first letter outside <bdi>, so Hebrew after a mention runs right.
  const address = openingMentions(text);
  if (address) node.append(element("bdi", { dir: "ltr" }, withHitsMarked(address)));

  const body = text.slice(address.length);
  let copiedTo = 0;
  for (const match of body.matchAll(CODE)) {
    const { block, inline } = match.groups;
    const code = element("code", { className: block ? "block" : "", dir: "ltr" }, withHitsMarked(block ?? inline));
    node.append(withHitsMarked(body.slice(copiedTo, match.index)), code);
    copiedTo = match.index + match[0].length;
  }
  node.append(withHitsMarked(body.slice(copiedTo)));
  return node;
}

/** The start of a text, with nothing set off, running in the same direction as its `textNode`. */
export function previewNode(text) {
  const start = text.slice(0, PREVIEW_LENGTH);
  const address = openingMentions(start);
  const mentions = address && element("bdi", { dir: "ltr" }, address);
  return element("span", { className: "preview", dir: "auto" }, mentions, start.slice(address.length));
}

/** The names that a text opens with, as in "@Ana Lopez @bo" or "cy:". */
function openingMentions(text) {
  let end = 0;
  let rest = text;
  for (let mention = firstMention(rest); mention; mention = firstMention(rest)) {
    end = text.length - rest.length + mention.length;
    rest = text.slice(end).trimStart();
  }
  return text.slice(0, end);
}

function firstMention(text) {
  const words = text.match(FIRST_WORDS)?.[0].match(/\S+\s*/g) ?? [];
  for (let count = words.length; count > 0; count--) {
    const mention = words.slice(0, count).join("").trimEnd();
    if (speakerNames.has(fold(mention.replace(/^@|[:,]$/g, "")))) return mention;
  }
  // Somebody who never spoke. Only a Latin nick counts, or a Hebrew "Note:" would lose its direction.
  const stranger = text.match(AT_MENTION) ?? (/^[a-z]/i.test(text) ? text.match(NICK_AND_COLON) : null);
  return stranger?.[0] ?? "";
}

function withHitsMarked(text) {
  const nodes = new DocumentFragment();
  let copiedTo = 0;
  for (const [start, end] of findTerms(text, searchTerms(view.filters.search))) {
    if (end <= copiedTo) continue;
    nodes.append(text.slice(copiedTo, start), element("mark", {}, text.slice(Math.max(start, copiedTo), end)));
    copiedTo = end;
  }
  nodes.append(text.slice(copiedTo));
  return nodes;
}
