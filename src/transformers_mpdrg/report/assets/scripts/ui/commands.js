// What each click and key does.

import { NONE, chat, isSystem } from "../model/chat.js";
import { NO_FILTERS, activeFilters } from "../model/filters.js";
import { parentsOf } from "../model/links.js";
import { childrenOf } from "../model/threads.js";
import { view } from "../model/view.js";
import { stepDay } from "./day_bar.js";
import { byId } from "./dom.js";
import { focusList, messageList, revealHit, topMessage } from "./message_list.js";
import { jumpTo, removeFilters, select, setFilters, toggleThread } from "./navigation.js";
import { stepWeek, toggleQuestions } from "./question_bar.js";
import {
  chooseCandidate, closeReview, confirmLink, downloadCorrections, nextLink, pickParent, previousLink, reviewMessage,
  settle, togglePicking, toggleReview, undo,
} from "./review.js";
import { isDrawerOpen, setDrawerOpen, stepThread } from "./thread_list.js";

const PAGE_SHARE = 0.9; // PageDown leaves a little of the last screen in view.

/** What an element with `data-command` does. Each gets its `data-message` or `data-number`. */
const COMMANDS = {
  chooseCandidate, closeReview, confirmLink, downloadCorrections, filterSpeaker, reviewMessage, showInChat, showParent,
  previousLink, togglePicking, toggleQuestions, toggleReview, toggleThread, undo,
  clearFilters: () => removeFilters(...Object.keys(NO_FILTERS)),
  nextDay: () => stepDay(1),
  previousDay: () => stepDay(-1),
  nextWeek: () => stepWeek(1),
  previousWeek: () => stepWeek(-1),
  nextLink: () => nextLink(),
  keepEdits: () => settle({ keepEdits: true }),
  keepFile: () => settle({ keepEdits: false }),
  showHelp: () => byId("help").showModal(),
  closeHelp: () => byId("help").close(),
};

// Any other click may put something new under the pointer, so the second half of a double click is ignored.
const REPEATABLE = new Set(["nextDay", "previousDay", "nextWeek", "previousWeek", "nextLink", "previousLink", "undo"]);
// Held down, these keys would run through links that the reader never saw.
const UNREPEATED_KEYS = new Set(["c", "Enter", "n", "b", "u"]);

const onSelected = (command) => () => view.selected !== NONE && command(view.selected);
const inReview = (command) => () => view.isReviewing && command();

const KEYS = new Map(Object.entries({
  j: () => stepSelection(1),
  k: () => stepSelection(-1),
  ArrowDown: () => stepSelection(1),
  ArrowUp: () => stepSelection(-1),
  PageDown: () => turnPage(1),
  PageUp: () => turnPage(-1),
  Home: () => select(messageList.items[0] ?? NONE),
  End: selectLast,
  J: () => stepThread(1),
  K: () => stepThread(-1),
  "]": COMMANDS.nextDay,
  "[": COMMANDS.previousDay,
  q: toggleQuestions,
  "}": COMMANDS.nextWeek,
  "{": COMMANDS.previousWeek,
  d: () => byId("day").focus(),
  "/": () => byId("search").select(),
  p: onSelected(showParents),
  r: onSelected((message) => childrenOf(message).length > 0 && jumpTo(childrenOf(message)[0], keepingPlace())),
  t: onSelected(toggleThread),
  s: onSelected(filterSpeaker),
  o: onSelected(showInChat),
  v: toggleReview,
  e: onSelected(reviewMessage),
  n: inReview(COMMANDS.nextLink),
  b: inReview(COMMANDS.previousLink),
  c: confirmLink,
  a: togglePicking,
  u: undo,
  w: downloadCorrections,
  "?": COMMANDS.showHelp,
  Escape: backOut,
}));
for (let number = 0; number <= 9; number++) KEYS.set(String(number), () => chooseCandidate(number));

/** The command of the last click that counted. */
let lastClicked;

export function startCommands() {
  document.addEventListener("click", handleClick);
  document.addEventListener("keydown", handleKey);
}

function handleClick(event) {
  const row = event.target.closest(".row");
  const control = event.target.closest("[data-command]");
  if (row && (event.ctrlKey || event.metaKey || event.shiftKey)) return; // The time is a link, to open in another tab.
  if (row) event.preventDefault();
  const command = control?.dataset.command;
  if (event.detail > 1 && !(REPEATABLE.has(command) && command === lastClicked)) return;
  lastClicked = command;
  if (row) {
    const message = Number(row.dataset.message);
    const quoted = event.target.closest("[data-quoted]")?.dataset.quoted;
    if (view.pickingFor !== NONE) return pickParent(Number(quoted ?? message));
    select(message, { reveal: false });
  }
  if (control) {
    COMMANDS[command](Number(control.dataset.message ?? control.dataset.number));
    const isGone = control.disabled || control.offsetParent === null;
    if (row || isGone) focusList();
  }
}

function handleKey(event) {
  // AltGr, which many keyboards need for the brackets, counts as Ctrl and Alt on Windows.
  const isShortcut = (event.ctrlKey || event.metaKey || event.altKey) && !event.getModifierState("AltGraph");
  if (isShortcut || event.isComposing || byId("help").open) return;
  const isInField = event.target.matches("input, select");
  if (event.repeat && !isInField && UNREPEATED_KEYS.has(event.key)) return event.preventDefault();
  const command = isInField ? fieldCommand(event) : listCommand(event);
  if (command) {
    event.preventDefault();
    focusList();
    command();
  }
}

/** A field keeps its keys, but for those that leave it. */
function fieldCommand({ key, target }) {
  // A menu has the focus after a choice, and would take these keys as another choice.
  if (key === "PageDown" || key === "PageUp") return KEYS.get(key);
  if (target !== byId("search")) return key === "Escape" ? focusList : null;
  if (key === "Escape") return () => view.filters.search !== "" && removeFilters("search");
  return key === "Enter" ? selectFirstHit : null;
}

function listCommand({ key, target }) {
  if (key !== "Enter") return KEYS.get(key);
  if (target !== byId("list")) return null;
  if (view.pickingFor !== NONE) return () => pickParent(view.selected);
  return view.isReviewing ? confirmLink : KEYS.get("t");
}

/** Move the selection. If it has been scrolled out of view, begin again with what is on the screen. */
function stepSelection(step) {
  if (!messageList.isInView(view.selected)) return select(topMessage());
  select(messageList.items[messageList.indexNear(view.selected) + step] ?? view.selected);
}

function selectFirstHit() {
  select(messageList.items[0] ?? NONE);
  if (view.selected !== NONE) revealHit(view.selected);
}

function selectLast() {
  messageList.scrollTo({ item: messageList.items.at(-1), offset: Infinity });
  select(messageList.items.at(-1) ?? NONE);
}

function turnPage(step) {
  byId("list").scrollTop += step * PAGE_SHARE * byId("list").clientHeight;
  messageList.draw();
}

function filterSpeaker(message) {
  if (isSystem(message)) return;
  if (view.filters.speaker === chat.speaker[message]) removeFilters("speaker");
  else setFilters({ speaker: chat.speaker[message] });
}

function showInChat(message) {
  jumpTo(message, { filters: NO_FILTERS });
}

/** Go to a parent of the selected message. One that the filters hide is quoted in place, so open or close its quote. */
function showParent(parent) {
  if (messageList.has(parent)) return jumpTo(parent, keepingPlace());
  messageList.rows.get(view.selected)?.querySelector(`.quote[data-message="${parent}"]`).classList.toggle("open");
  messageList.scrollTo(messageList.placeRelativeTo(view.selected));
}

function showParents(message) {
  const unlisted = parentsOf(message).filter((parent) => !messageList.has(parent));
  for (const parent of unlisted.length > 0 ? unlisted : parentsOf(message).slice(-1)) showParent(parent);
}

/** The options for a jump that scrolls only if it has to. */
function keepingPlace() {
  return { place: messageList.place() };
}

/** Undo one thing, the innermost first. */
function backOut() {
  const filters = activeFilters(view.filters);
  if (isDrawerOpen()) setDrawerOpen(false);
  else if (view.pickingFor !== NONE) togglePicking();
  else if (view.isReviewing) closeReview();
  else if (filters.includes("thread")) removeFilters("thread");
  else if (filters.length > 0) removeFilters(...filters);
  else select(NONE);
}
