// One row of the message list. Its buttons name a command in `data-command`, which `commands.js` runs.

import { NONE, chat, conversationLabel, generatedRepliesTo, isSystem, nameOf, textOf, withheld } from "../model/chat.js";
import { dayLabel, inSameSection, timeLabel } from "../model/dates.js";
import { QUESTION_KINDS } from "../model/filters.js";
import { toFragment } from "../model/fragment.js";
import { linkColumn, linkOf, linkSource, parentsOf } from "../model/links.js";
import { solutionOf, statusOf } from "../model/questions.js";
import { isAlone, messagesInThreadOf } from "../model/threads.js";
import { view } from "../model/view.js";
import { counted, element, meter, numeral, paint, percent } from "./dom.js";
import { textNode } from "./text.js";

/** The row for a message of `list`, which decides whether it needs a heading and which parents it must quote. */
export function buildMessageRow(message, list) {
  const index = list.indexNear(message);
  const startsSection = index > 0 && !inSameSection(list.items[index - 1], message);
  const unlistedParents = parentsOf(message).filter((parent) => !list.has(parent));

  const line = element(
    "div",
    { className: "message" },
    timeNode(message),
    isSystem(message) ? element("span", {}) : nameButton(message),
    textNode(textOf(message)),
    parentsNode(message),
    linkButton(message),
    threadButton(message),
  );
  const card = element("div", { className: "card" }, ...unlistedParents.map(quoteNode), line, outcomeNode(message));
  const row = element(
    "div",
    { id: `m${message}`, className: "row", role: "option", ariaPosInSet: index + 1, ariaSetSize: list.items.length },
    startsSection && sectionLabel(message) && element("div", { className: "divider" }, sectionLabel(message)),
    card,
    ...generatedRepliesTo(message).map(generatedNode),
  );
  row.dataset.message = message;
  row.classList.toggle("system", isSystem(message));
  row.classList.toggle("withheld", withheld.has(message));
  row.classList.toggle("lone", isAlone(message));
  return paint(row, message);
}

/** A message's conversation and day, as far as the chat has them. */
export function sectionLabel(message) {
  return [conversationLabel(message), dayLabel(message)].filter(Boolean).join(" · ");
}

/** Each command has a key, so the buttons stay out of the tab order. */
function commandButton({ command, message, className, title }, ...children) {
  const button = element("button", { className, title, tabIndex: -1 }, ...children);
  Object.assign(button.dataset, { command, message });
  return button;
}

function timeNode(message) {
  const title = [`Message ${chat.id[message]}`, dayLabel(message)].filter(Boolean).join(", ");
  const href = toFragment({ selected: message });
  return element("a", { className: "time", title, href, tabIndex: -1 }, timeLabel(message) || "#");
}

function nameButton(message) {
  const options = { command: "filterSpeaker", message, className: "name", title: "Show only this speaker" };
  return commandButton(options, element("bdi", {}, nameOf(message)));
}

function parentsNode(message) {
  const buttons = parentsOf(message).map((parent) => {
    const options = { command: "showParent", message: parent, className: "jump", title: `To ${nameOf(parent)}` };
    return commandButton(options, "to ", element("bdi", {}, nameOf(parent)));
  });
  const missing = linkOf(message)?.includes(NONE) && element("span", { className: "jump" }, "parent not in this chat");
  return element("span", { className: "parents" }, ...buttons, missing);
}

function linkButton(message) {
  const source = linkSource(message);
  if (source === "none") return null;
  const isPredicted = source === "predicted";
  const title = isPredicted ? `Predicted by ${linkColumn("source", message)}. Click to review` : "Click to review this link";
  const confidence = linkColumn("confidence", message);
  const label = isPredicted && confidence !== null ? meter(confidence) : [source];
  return commandButton({ command: "reviewMessage", message, className: `link ${source}`, title }, ...label);
}

function threadButton(message) {
  if (isAlone(message)) return null;
  const size = messagesInThreadOf(message).length;
  const title = `Open or leave this thread of ${counted(size, "message")}`;
  const options = { command: "toggleThread", message, className: "open-thread", title };
  return commandButton(options, element("span", {}, "Thread of "), numeral(size));
}

function showInChatButton(message) {
  return commandButton({ command: "showInChat", message, className: "go", title: "Clear the filters and go there" }, "Show in chat");
}

/** A parent that the filters hide. It takes one line until it is opened. */
function quoteNode(parent) {
  const name = element("bdi", { className: "quoted-name" }, nameOf(parent));
  const quote = element("div", { className: "quote" }, name, textNode(textOf(parent)), showInChatButton(parent));
  Object.assign(quote.dataset, { command: "showParent", message: parent, quoted: parent });
  return quote;
}

/** Among the questions, how each one stands and what solved it. */
function outcomeNode(question) {
  const status = statusOf(question);
  if (!QUESTION_KINDS.includes(view.filters.show) || status === undefined) return null;
  const node = element("div", { className: "outcome" }, element("span", { className: `badge ${status}` }, status));
  const solution = solutionOf(question);
  if (solution === NONE) return node;
  const name = element("bdi", { className: "quoted-name" }, nameOf(solution));
  node.append(name, textNode(textOf(solution)), showInChatButton(solution));
  node.dataset.quoted = solution;
  return node;
}

function generatedNode(reply) {
  const notes = [
    !reply.addressed && "to no message in particular",
    reply.renamed && "written for a conversation of another name",
    reply.probability !== null && `addressee probability ${percent(reply.probability)}`,
    reply.text.trim() === "" && "with nothing to say",
  ];
  const label = element(
    "small",
    {},
    element("b", {}, "Generated"),
    reply.speaker && " as ",
    element("bdi", {}, reply.speaker),
    ...notes.map((note) => note && `, ${note}`),
  );
  const node = element("div", { className: "generated" }, label, textNode(reply.text), ...reply.sources.map(sourceNode));
  node.dataset.quoted = NONE;
  return node;
}

function sourceNode(source) {
  const label = element(
    "small",
    {},
    "Source",
    source.conversation && `: ${source.conversation}`,
    source.id && `, message ${source.id}`,
    source.similarity !== null && `, similarity ${source.similarity.toFixed(2)}`,
    source.confirmed && ", confirmed by the asker",
    source.message !== NONE && showInChatButton(source.message),
  );
  const question = source.question ? [element("span", {}, "Asked:"), textNode(source.question)] : [];
  const answer = [element("span", {}, "Answer:"), textNode(source.text)];
  const node = element("div", { className: "source" }, label, ...question, ...answer);
  node.dataset.quoted = source.message;
  return node;
}
