// Moving between views without losing the reader's place. Each view is an entry in the browser's history.

import { NONE, chat } from "../model/chat.js";
import { NO_FILTERS, matchingMessages } from "../model/filters.js";
import { fromFragment, toFragment } from "../model/fragment.js";
import { judgeQuestions } from "../model/questions.js";
import { findThreads, messagesInThreadOf, threadOf } from "../model/threads.js";
import { NO_REVIEW, emit, on, view } from "../model/view.js";
import { notify } from "./dom.js";
import { messageList, revealHit } from "./message_list.js";

// Browsers limit how often a page may rewrite its address, so that waits until the scrolling pauses.
const SAVE_DELAY_MILLISECONDS = 150;

/** The fragment of the view that the reader last had under each set of filters. It survives a reload. */
const bookmarks = new Map(history.state?.bookmarks);
let saveTimer;

/** Show the view in the address, and from then on keep the two in step. */
export function startNavigation() {
  const firstReply = location.hash ? undefined : chat.replies[0];
  showAddress();
  if (firstReply) messageList.reveal(firstReply.message);
  addEventListener("popstate", showAddress);
  on("draw", () => {
    clearTimeout(saveTimer);
    saveTimer = setTimeout(saveView, SAVE_DELAY_MILLISECONDS);
  });
}

/** Change some filters. That closes an open thread, which may hold nothing that passes them. */
export function setFilters(changes, { newEntry = true } = {}) {
  const filters = { ...view.filters, thread: NONE, ...changes };
  const startsAfresh = "search" in changes || "thread" in changes;
  const destination = (!startsAfresh && bookmarkFor(filters)) || { place: placeOfSelection(), selected: view.selected };
  go({ ...destination, filters }, { newEntry });
}

/**
 * Switch some filters off, and go back to where the reader was without them. A reader who has since selected a message,
 * such as a search's hit, stays with it. Leaving a thread always goes back.
 */
export function removeFilters(...names) {
  const filters = { ...view.filters, ...Object.fromEntries(names.map((name) => [name, NO_FILTERS[name]])) };
  const here = { place: placeOfSelection() ?? messageList.place(), selected: view.selected };
  const before = bookmarkFor(filters);
  const leavesThread = filters.thread !== view.filters.thread;
  const hasFoundMessage = messageList.isInView(view.selected) && view.selected !== before?.selected;
  const staysHere = before === null || (hasFoundMessage && !leavesThread);
  go({ ...(staysHere ? here : before), filters });
}

export function isThreadOpen(message) {
  return view.filters.thread !== NONE && threadOf(view.filters.thread) === threadOf(message);
}

/** Open a message's thread, or leave it if it is open. */
export function toggleThread(message) {
  if (isThreadOpen(message)) removeFilters("thread");
  else openThread(message);
}

/** Open a message's thread at what the reader was looking for: the selection, or the first that passes the filters. */
export function openThread(message) {
  const isInThread = (other) => other !== NONE && threadOf(other) === threadOf(message);
  const isSought = view.matching.length < chat.text.length;
  const hits = isSought ? view.matching.filter(isInThread) : [];
  const hit = hits.includes(view.selected) ? view.selected : hits[0];
  setFilters({ thread: threadOf(message) });
  if (hit !== undefined) revealHit(hit);
}

/** Select a message of the list, or NONE. */
export function select(message, { reveal = true } = {}) {
  view.selected = message;
  emit("select");
  if (reveal && messageList.has(message)) messageList.reveal(message);
  else messageList.draw();
}

/** Select a message wherever it is, in such a way that Back returns. Filters that hide it are switched off. */
export function jumpTo(message, { place = null, filters = view.filters } = {}) {
  go({ filters: messageList.has(message) ? filters : NO_FILTERS, place, selected: message });
  messageList.reveal(message);
}

/** The messages of the open thread, or else those that pass the filters. */
export const shownMessages = () => (view.filters.thread === NONE ? view.matching : messagesInThreadOf(view.filters.thread));

/** The present view, for `go`. */
export function currentView() {
  return { filters: view.filters, place: messageList.place(), selected: view.selected, isReviewing: view.isReviewing };
}

/** Show another view, by default as a new entry in the history. */
export function go(destination, { newEntry = true } = {}) {
  if (newEntry) {
    bookmarks.set(toFragment({ filters: view.filters }), toFragment({ ...currentView(), isReviewing: false }));
    saveView();
    history.pushState(null, "");
  }
  show({ isReviewing: view.isReviewing, ...destination });
  saveView();
}

/** Redraw after a correction, moving nothing that need not move. */
export function showChangedLinks() {
  const here = { ...currentView(), place: placeOfSelection() ?? messageList.place() };
  findThreads();
  judgeQuestions();
  show(here);
}

function show({ filters, place, selected, isReviewing, review = view.review }) {
  Object.assign(view, { filters, selected, isReviewing, matching: matchingMessages(filters) });
  view.review = isReviewing ? review : NO_REVIEW;
  if (!isReviewing) view.pickingFor = NONE;
  const messages = shownMessages();
  // The bars around the list take their size first.
  emit("filter");
  emit("select");
  messageList.setItems(messages, messages.includes(place?.item) || isReviewing ? place : null);
}

function showAddress() {
  const wanted = fromFragment(location.hash);
  // A review names messages by position, which means nothing once the page has been made again from another chat.
  const review = history.state?.fingerprint === chat.fingerprint ? history.state.review : NO_REVIEW;
  view.pickingFor = NONE;
  show({ ...wanted, review });
  if (wanted.place === null && messageList.has(wanted.selected)) messageList.reveal(wanted.selected);
  if (!wanted.isComplete) notify("The link names something that this chat does not hold.");
}

function saveView() {
  history.replaceState({ bookmarks, review: view.review, fingerprint: chat.fingerprint }, "", toFragment(currentView()));
}

function bookmarkFor(filters) {
  const fragment = bookmarks.get(toFragment({ filters }));
  if (fragment === undefined) return null;
  const { place, selected } = fromFragment(fragment);
  return { place, selected };
}

/** The place that keeps the selected message where it is on the screen, or null if it is not there. */
function placeOfSelection() {
  return messageList.isInView(view.selected) ? messageList.placeRelativeTo(view.selected) : null;
}
