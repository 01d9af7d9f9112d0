// Reviewing links: stepping through the least sure ones, and confirming or correcting each.

import { NONE, isSystem } from "../model/chat.js";
import { addCorrection, canUndo, corrections, correctionsFile, saveCorrections, undoCorrection } from "../model/corrections.js";
import { canBeParent, candidatesOf, linkOf, reviewOrder } from "../model/links.js";
import { view } from "../model/view.js";
import { element, notify } from "./dom.js";
import { messageList } from "./message_list.js";
import { currentView, go, jumpTo, select, showChangedLinks } from "./navigation.js";

// Candidates come before their message, so it goes low on the screen.
const MESSAGE_HEIGHT_SHARE = 0.75;

export const review = {
  /** The message that stepping last stopped at, or NONE. */
  stoppedAt: NONE,
  /** The view from which the reader began to step, to return to. */
  viewBefore: null,
  /** The message for which the reader is picking a parent in the list, or NONE. */
  pickingFor: NONE,
};

/** The message whose link the panel shows, or NONE. */
export function messageUnderReview() {
  if (!view.isReviewing) return NONE;
  if (review.pickingFor !== NONE) return review.pickingFor;
  return view.selected === NONE || isSystem(view.selected) ? NONE : view.selected;
}

/** Open the panel at the least sure link of the list, or close it. */
export function toggleReview() {
  if (view.isReviewing) return closeReview();
  review.viewBefore = currentView();
  go({ ...currentView(), isReviewing: true });
  stepReview(1);
}

/** Open the panel at one message. */
export function reviewMessage(message) {
  review.pickingFor = NONE;
  if (view.isReviewing) return select(message);
  Object.assign(review, { stoppedAt: NONE, viewBefore: null });
  go({ ...currentView(), selected: message, isReviewing: true });
  messageList.reveal(message);
}

export function closeReview() {
  const destination = review.viewBefore ?? currentView();
  Object.assign(review, { stoppedAt: NONE, viewBefore: null, pickingFor: NONE });
  go({ ...destination, isReviewing: false });
}

/** Go on to the next link that has not been reviewed (1), or back to the one before (-1). */
export function stepReview(step) {
  const queue = reviewOrder([...new Set([...messageList.items, review.stoppedAt])].filter((message) => message !== NONE));
  const index = queue.indexOf(review.stoppedAt);
  const message = step > 0 ? queue.slice(index + 1).find((later) => !corrections.has(later)) : queue[index - 1];
  if (message === undefined) {
    return notify(step > 0 ? "No further predicted link is waiting for review." : "This is the least sure link.");
  }
  Object.assign(review, { stoppedAt: message, pickingFor: NONE });
  select(message, { reveal: false });
  messageList.scrollTo({ item: message, offset: -MESSAGE_HEIGHT_SHARE * messageList.scroller.clientHeight });
  messageList.reveal(message);
}

/** Whether a message has a link that a file of corrections can state. */
export const canConfirm = (message) => message !== NONE && linkOf(message) !== null && !linkOf(message).includes(NONE);

/** Accept the link as it stands. A reader who is stepping through the links moves on. */
export function confirmLink() {
  const message = messageUnderReview();
  if (!canConfirm(message)) return;
  if (!corrections.has(message)) correct(message, linkOf(message));
  if (message === review.stoppedAt) stepReview(1);
}

/** Choose a candidate by the number that the panel gives it. Number 0 starts a thread. */
export function chooseCandidate(number) {
  const message = messageUnderReview();
  if (message === NONE) return;
  const parent = candidatesOf(message)[number - 1]?.parent ?? NONE;
  if (number === 0) correct(message, []);
  else if (parent !== NONE) correct(message, [parent]);
}

/** Begin to pick a parent from the list, or give that up. */
export function togglePicking() {
  const message = messageUnderReview();
  if (message === NONE) return;
  review.pickingFor = review.pickingFor === NONE ? message : NONE;
  select(message);
}

export function pickParent(parent) {
  const message = review.pickingFor;
  if (parent === NONE || !canBeParent(parent, message)) {
    return notify("A parent is an earlier message of the same conversation, written by a person.");
  }
  correct(message, [parent]);
  showMessage(message);
}

export function undo() {
  if (!canUndo()) return notify("There is nothing to undo.");
  const message = undoCorrection();
  if (review.stoppedAt !== NONE) review.stoppedAt = message;
  afterEdit();
  showMessage(message);
}

export function downloadCorrections() {
  if (corrections.size === 0) return notify("There are no corrections to download yet.");
  const href = URL.createObjectURL(new Blob([correctionsFile()], { type: "application/jsonl" }));
  element("a", { href, download: "corrections.jsonl" }).click();
  notify("Pass the file to any mpdrg command as --corrections corrections.jsonl.");
}

function correct(message, parents) {
  const isRepeat = corrections.has(message) && String(corrections.get(message)) === String(parents);
  if (!isRepeat) addCorrection(message, parents);
  view.selected = message;
  afterEdit();
}

function afterEdit() {
  review.pickingFor = NONE;
  if (!saveCorrections()) notify("This browser cannot keep your corrections. Download them before you leave.");
  showChangedLinks();
}

function showMessage(message) {
  if (messageList.has(message)) select(message);
  else jumpTo(message);
}
