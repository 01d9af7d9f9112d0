// What each click and key does.

import { NONE, chat, isSystem } from "../model/chat.js";
import { NO_FILTERS, activeFilters } from "../model/filters.js";
import { parentsOf } from "../model/links.js";
import { childrenOf } from "../model/threads.js";
import { view } from "../model/view.js";
import { stepDay } from "./day_bar.js";
import { byId } from "./dom.js";
import { focusList, messageList, topMessage } from "./message_list.js";
import { jumpTo, removeFilters, select, setFilters, toggleThread } from "./navigation.js";
import {
  chooseCandidate, closeReview, confirmLink, downloadCorrections, pickParent, review, reviewMessage, stepReview,
  togglePicking, toggleReview, undo,
} from "./review.js";
import { isDrawerOpen, setDrawerOpen, stepThread } from "./thread_list.js";

const PAGE_SHARE = 0.9; // PageDown leaves a little of the last screen in view.

/** What an element with `data-command` does. Each gets its `data-message` or `data-number`. */
const COMMANDS = {
  chooseCandidate, closeReview, confirmLink, downloadCorrections, filterSpeaker, reviewMessage, showInChat, showParent,
  togglePicking, toggleReview, toggleThread, undo,
  clearFilters: () => removeFilters(...Object.keys(NO_FILTERS)),
  nextDay: () => stepDay(1),
  previousDay: () => stepDay(-1),
  nextLink: () => stepReview(1),
  previousLink: () => stepReview(-1),
  showHelp: () => byId("help").showModal(),
  closeHelp: () => byId("help").close(),
};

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
  End: () => select(messageList.items.at(-1) ?? NONE),
  J: () => stepThread(1),
  K: () => stepThread(-1),
  "]": COMMANDS.nextDay,
  "[": COMMANDS.previousDay,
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

export function startCommands() {
  document.addEventListener("click", handleClick);
  document.addEventListener("keydown", handleKey);
}

function handleClick(event) {
  const row = event.target.closest(".row");
  const control = event.target.closest("[data-command]");
  if (row) {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return; // The time is a link, to open in another tab.
    event.preventDefault();
    const message = Number(row.dataset.message);
    if (review.pickingFor !== NONE) return pickParent(message);
    select(message, { reveal: false });
  }
  if (control) {
    COMMANDS[control.dataset.command](Number(control.dataset.message ?? control.dataset.number));
    const isGone = control.disabled || control.offsetParent === null;
    if (row || isGone) focusList();
  }
}

function handleKey(event) {
  // AltGr, which many keyboards need for the brackets, counts as Ctrl and Alt on Windows.
  const isShortcut = (event.ctrlKey || event.metaKey || event.altKey) && !event.getModifierState("AltGraph");
  if (isShortcut || event.isComposing || byId("help").open) return;
  const command = event.target.matches("input, select") ? fieldCommand(event) : listCommand(event);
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
  return key === "Enter" ? KEYS.get("Home") : null;
}

function listCommand({ key, target }) {
  if (key !== "Enter") return KEYS.get(key);
  if (target !== byId("list")) return null;
  if (review.pickingFor !== NONE) return () => pickParent(view.selected);
  return view.isReviewing ? confirmLink : KEYS.get("t");
}

/** Move the selection. If it has been scrolled out of view, begin again with what is on the screen. */
function stepSelection(step) {
  if (!messageList.isInView(view.selected)) return select(topMessage());
  select(messageList.items[messageList.indexNear(view.selected) + step] ?? view.selected);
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
  else if (review.pickingFor !== NONE) togglePicking();
  else if (view.isReviewing) closeReview();
  else if (filters.includes("thread")) removeFilters("thread");
  else if (filters.length > 0) removeFilters(...filters);
  else select(NONE);
}
