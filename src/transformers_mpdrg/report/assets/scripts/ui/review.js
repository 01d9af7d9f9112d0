// Reviewing links: stepping through the least sure ones, and confirming or correcting each.

import { NONE, chat, isSystem } from "../model/chat.js";
import {
  addCorrection, corrections, correctionsFile, hasEdits, isFromFile, noteDownload, saveCorrections, settleDispute,
  takeBackCorrection, undoEdit,
} from "../model/corrections.js";
import { fromFragment, toFragment } from "../model/fragment.js";
import { canBeParent, candidatesOf, linkOf, reviewOrder } from "../model/links.js";
import { NO_REVIEW, view } from "../model/view.js";
import { element, notify } from "./dom.js";
import { messageList } from "./message_list.js";
import { currentView, go, jumpTo, select, showChangedLinks } from "./navigation.js";

// Candidates come before their message, so it goes low on the screen.
const MESSAGE_HEIGHT_SHARE = 0.75;

/** The message that the last Undo led to. */
let lastUndone = NONE;

/** The message whose link the panel shows, or NONE. */
export function messageUnderReview() {
  if (!view.isReviewing) return NONE;
  if (view.pickingFor !== NONE) return view.pickingFor;
  return view.selected === NONE || isSystem(view.selected) ? NONE : view.selected;
}

/** Open the panel at the least sure link of the list, or close it. */
export function toggleReview() {
  if (view.isReviewing) return closeReview();
  const viewBefore = toFragment(currentView());
  go({ ...currentView(), isReviewing: true, review: { ...NO_REVIEW, viewBefore } });
  nextLink({ isFirst: true });
}

/** Open the panel at one message. */
export function reviewMessage(message) {
  view.pickingFor = NONE;
  if (view.isReviewing) return select(message);
  go({ ...currentView(), selected: message, isReviewing: true, review: NO_REVIEW });
  messageList.reveal(message);
}

export function closeReview() {
  const { viewBefore } = view.review;
  go({ ...(viewBefore === null ? currentView() : fromFragment(viewBefore)), isReviewing: false });
}

/** Go on to the next link that has not been reviewed. */
export function nextLink({ isFirst = false } = {}) {
  const { stoppedAt, trail } = view.review;
  const queue = reviewOrder([...new Set([...messageList.items, stoppedAt])].filter((message) => message !== NONE));
  const message = queue.slice(queue.indexOf(stoppedAt) + 1).find((later) => !corrections.has(later));
  if (message === undefined) return notify("No further predicted link is waiting for review.");
  const here = { stoppedAt, selected: stoppedAt === NONE ? messageUnderReview() : stoppedAt };
  const hasStopped = !isFirst && here.selected !== NONE;
  stopAt(message, { stoppedAt: message, trail: hasStopped ? [...trail, here] : trail }, { newEntry: !isFirst });
}

const hasWandered = () => view.review.stoppedAt !== NONE && view.review.stoppedAt !== messageUnderReview();

export const hasPreviousLink = () => hasWandered() || view.review.trail.length > 0;

/** Go back to the link that the reader was last shown, even if the filters no longer let it pass. */
export function previousLink() {
  if (!hasPreviousLink()) return notify("The review began at this link.");
  if (hasWandered()) return stopAt(view.review.stoppedAt, {});
  const { stoppedAt, selected } = view.review.trail.at(-1);
  stopAt(selected, { stoppedAt, trail: view.review.trail.slice(0, -1) });
}

/** Each stop is an entry in the history, so the browser's Back returns to the one before. */
function stopAt(message, progress, options) {
  view.pickingFor = NONE;
  go({ ...currentView(), selected: message, review: { ...view.review, ...progress } }, options);
  messageList.scrollTo({ item: message, offset: -MESSAGE_HEIGHT_SHARE * messageList.scroller.clientHeight });
  if (messageList.has(message)) messageList.reveal(message);
}

/** Whether a message has a link that a file of corrections can state. */
export const canConfirm = (message) => message !== NONE && linkOf(message) !== null && !linkOf(message).includes(NONE);

/** Accept the link as it stands. A reader who is stepping through the links moves on. */
export function confirmLink() {
  const message = messageUnderReview();
  if (!canConfirm(message)) return;
  if (!corrections.has(message)) correct(message, linkOf(message));
  if (message === view.review.stoppedAt) nextLink();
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
  view.pickingFor = view.pickingFor === NONE ? message : NONE;
  select(message);
}

export function pickParent(parent) {
  const message = view.pickingFor;
  if (parent === NONE || !canBeParent(parent, message)) {
    return notify("A parent is an earlier message of the same conversation, written by a person.");
  }
  correct(message, [parent]);
  showMessage(message);
}

export const canUndo = () => hasEdits() || isFromFile(view.selected);

/** Take back the file's correction of the selected message, or else the last edit. */
export function undo() {
  if (!canUndo()) return notify("There is nothing to undo. To take back a correction of the file, select its message.");
  // A run of undos goes on through the edits, even where one of them lays bare a correction of the file.
  const isInRun = hasEdits() && view.selected === lastUndone;
  const takesBack = isFromFile(view.selected) && !isInRun;
  if (takesBack) takeBackCorrection(view.selected);
  lastUndone = takesBack ? view.selected : undoEdit();
  if (view.review.stoppedAt !== NONE) {
    const trail = view.review.trail.filter((stop) => stop.selected !== lastUndone);
    view.review = { ...view.review, stoppedAt: lastUndone, trail };
  }
  afterEdit();
  showMessage(lastUndone);
}

/** Answer whether the browser's edits or the file should hold where they differ. */
export function settle(choice) {
  settleDispute(choice);
  afterEdit();
}

export function downloadCorrections() {
  if (corrections.size === 0 && !hasEdits()) return notify("There are no corrections to download yet.");
  const href = URL.createObjectURL(new Blob([correctionsFile()], { type: "application/jsonl" }));
  element("a", { href, download: "corrections.jsonl" }).click();
  noteDownload();
  saveCorrections();
  const keepBoth = chat.has_corrections && chat.is_partial ? " Pass the earlier file too: this page lacks some conversations." : "";
  notify(`Pass the file to any mpdrg command as --corrections corrections.jsonl.${keepBoth}`);
}

function correct(message, parents) {
  const isRepeat = corrections.has(message) && String(corrections.get(message)) === String(parents);
  if (!isRepeat) addCorrection(message, parents);
  view.selected = message;
  afterEdit();
}

function afterEdit() {
  view.pickingFor = NONE;
  if (!saveCorrections()) notify("This browser cannot keep your corrections. Download them before you leave.");
  showChangedLinks();
}

function showMessage(message) {
  if (messageList.has(message)) select(message);
  else jumpTo(message);
}
