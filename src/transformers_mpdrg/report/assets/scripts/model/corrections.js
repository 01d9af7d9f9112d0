// The reader's corrections: kept in the browser's storage, undone one by one, and written as a file.

import { NONE, chat, nameOf } from "./chat.js";

const STORAGE_KEY = `mpdrg-corrections-${chat.fingerprint}`;
const STORAGE_VERSION = 1;

/** The parents that the file of `--corrections` gave each of its messages. */
const filed = new Map(chat.corrected.map((message) => [message, chat.parents[message]]));

/** Tells this page from one of the same chat that was made with other corrections, or with these at another time. */
const BASIS = filed.size > 0 || chat.has_corrections ? `${shortHash(JSON.stringify([...filed]))} ${document.lastModified}` : null;

/** The parents that each corrected or confirmed message now has. */
export const corrections = new Map();

/**
 * What the reader did, oldest first, as `{message, parents, basis}`. An edit that `takesBack` removes the file's
 * correction, and one that `isDownloaded` has been in a file.
 */
let edits = [];

/** Read the stored edits: at the start, and whenever another tab changes them. */
export function loadCorrections() {
  try {
    const stored = JSON.parse(localStorage.getItem(STORAGE_KEY));
    edits = stored?.version === STORAGE_VERSION ? stored.edits : [];
  } catch {
    // The browser forbids storage. `saveCorrections` reports that once there is something to lose.
  }
  applyEdits();
}

/** Store the edits, and tell whether the browser allowed it. */
export function saveCorrections() {
  try {
    localStorage.setItem(STORAGE_KEY, JSON.stringify({ version: STORAGE_VERSION, edits }));
    return true;
  } catch {
    return false;
  }
}

/** Give a message these parents. With none, it starts a thread. */
export function addCorrection(message, parents) {
  edits.push({ message, parents, basis: BASIS });
  applyEdits();
}

/** Whether a message's link is the very one that the file gave it. */
export const isFromFile = (message) => filed.has(message) && corrections.get(message) === filed.get(message);

export const isTakenBack = (message) => filed.has(message) && !corrections.has(message);

export function takeBackCorrection(message) {
  edits.push({ message, parents: filed.get(message), basis: BASIS, takesBack: true });
  applyEdits();
}

export const hasEdits = () => edits.some(isCurrent);

/** Take back the last edit, and return its message. */
export function undoEdit() {
  const last = edits.findLast(isCurrent);
  edits = edits.filter((edit) => edit !== last);
  applyEdits();
  return last?.message ?? NONE;
}

/** The edits from an earlier page with which this page's file disagrees. The file holds until the reader decides. */
export function disputedEdits() {
  const latest = new Map(edits.map((edit) => [edit.message, edit]));
  const agrees = (edit) => JSON.stringify(edit.takesBack ? undefined : edit.parents) === JSON.stringify(filed.get(edit.message));
  return [...latest.values()].filter((edit) => !isCurrent(edit) && !agrees(edit));
}

export function settleDispute({ keepEdits }) {
  const disputed = disputedEdits();
  const messages = new Set(disputed.map((edit) => edit.message));
  edits = edits.filter((edit) => !messages.has(edit.message));
  if (keepEdits) edits.push(...disputed.map((edit) => ({ ...edit, basis: BASIS, isDownloaded: false })));
  applyEdits();
}

/** The JSON Lines that `--corrections` reads. Each line describes its messages, as an id may be only a position. */
export function correctionsFile() {
  const ownNames = new Map(chat.own_names);
  const altered = new Set([...chat.withheld, ...chat.redacted]);
  const describe = (message) => ({
    speaker: ownNames.get(message) ?? nameOf(message),
    text: altered.has(message) ? undefined : chat.text[message],
    time: chat.time[message],
  });
  const messages = [...new Set([...corrections.keys(), ...chat.made_unknown])].sort((one, other) => one - other);
  const rows = messages.map((message) => ({
    format_version: chat.corrections_version,
    conversation: chat.conversations[chat.conversation[message]],
    id: chat.id[message],
    ...describe(message),
    reply_to: corrections.get(message)?.map((parent) => chat.id[parent]) ?? null,
    parents: corrections.get(message)?.map(describe),
  }));
  return rows.map((row) => `${JSON.stringify(row)}\n`).join("");
}

export function noteDownload() {
  for (const edit of edits.filter(isCurrent)) edit.isDownloaded = true;
}

/** A file that came after an edit outranks it, if it names the message or if the edit may have been deleted from it. */
function isCurrent({ message, basis, isDownloaded }) {
  return BASIS === null || basis === BASIS || !(filed.has(message) || isDownloaded);
}

function applyEdits() {
  corrections.clear();
  // Those that the page was made with count too, so that each download can replace the one before.
  for (const [message, parents] of filed) corrections.set(message, parents);
  for (const { message, parents, takesBack } of edits.filter(isCurrent)) {
    if (takesBack) corrections.delete(message);
    else corrections.set(message, parents);
  }
}

function shortHash(text) {
  return [...text].reduce((hash, character) => (Math.imul(hash, 31) + character.charCodeAt(0)) | 0, 0);
}
