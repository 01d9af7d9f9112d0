// A message's text, with its code, its opening mentions and the search's hits set off.

import { chat } from "../model/chat.js";
import { findTerms, fold, searchTerms } from "../model/search.js";
import { view } from "../model/view.js";
import { element } from "./dom.js";

// Nothing tells markup from a shell's backticks, or a language's name from a command, so every character stays in view.
const LANGUAGES = (
  "bash c c# c++ console cpp cs csharp css diff dockerfile go groovy html ini java javascript js json jsx julia kotlin " +
  "log lua markdown md php plaintext powershell py python r rb ruby rust scala sh shell sql swift text toml ts tsx txt " +
  "typescript xml yaml yml zsh"
).replaceAll("+", "\\+").replaceAll(" ", "|");
const BLOCK = "(?<open>```(?:(?:" + LANGUAGES + ")?\\r?\\n(?!```))?)(?<block>[^]+?)(?<close>\\n?```\\n?)";
const CODE = new RegExp(BLOCK + "|`(?<inline>[^`\\n]+)`", "gi");
const RIGHT_TO_LEFT = /[\u0590-\u08ff]/;
const AT_MENTION = /^@\S+/;
const NICK_AND_COLON = /^[^\s:]+:(?=\s)/;
const FIRST_WORDS = /^(?:\S+\s*){1,4}/;
const PREVIEW_LENGTH = 160;

// Without the number that tells namesakes apart, which nobody types.
const speakerNames = new Set(chat.speakers.map((name) => fold(name.replace(/ \(\d+\)$/, ""))));

export function textNode(text) {
  const node = element("div", { className: "text", dir: "auto" });
  // Where lines may differ in direction, each gets an element of its own.
  const isSplit = RIGHT_TO_LEFT.test(text) && text.includes("\n");
  const startLine = () => (isSplit ? node.appendChild(element("div", { className: "text-line", dir: "auto" })) : node);
  let line = startLine();
  const addProse = (prose) => {
    for (const piece of isSplit ? prose.split(/(?<=\n)/) : [prose]) {
      // The browser takes the direction from the first letter outside <bdi>, so Hebrew after a mention runs right.
      const address = line.hasChildNodes() ? "" : openingMentions(piece);
      if (address) line.append(element("bdi", { dir: "ltr" }, withHitsMarked(address)));
      line.append(withHitsMarked(piece.slice(address.length)));
      if (piece.endsWith("\n")) line = startLine();
    }
  };

  let copiedTo = 0;
  for (const match of text.matchAll(CODE)) {
    const { open = "`", block, inline, close = "`" } = match.groups;
    const marks = (typed) => element("span", { className: block ? "fence" : "tick", dir: "ltr" }, withHitsMarked(typed));
    const code = element("code", { className: block ? "block" : "", dir: "ltr" }, withHitsMarked(block ?? inline));
    addProse(text.slice(copiedTo, match.index));
    line.append(marks(open), code, marks(close));
    if (block) line = startLine();
    copiedTo = match.index + match[0].length;
  }
  addProse(text.slice(copiedTo));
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
