// The reader's corrections: kept in the browser's storage, undone one by one, and written as a file.

import { NONE, chat } from "./chat.js";

const STORAGE_KEY = `mpdrg-corrections-${chat.fingerprint}`;
const STORAGE_VERSION = 1;

/** The parents that each corrected or confirmed message now has. */
export const corrections = new Map();

/** What the reader did, oldest first, as `{message, parents}`. */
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
  edits.push({ message, parents });
  applyEdits();
}

export const canUndo = () => edits.length > 0;

/** Take back the last edit, and return its message. */
export function undoCorrection() {
  const message = edits.pop()?.message ?? NONE;
  applyEdits();
  return message;
}

/** The JSON Lines that `--corrections` reads. */
export function correctionsFile() {
  const messages = [...corrections.keys()].sort((one, other) => one - other);
  const rows = messages.map((message) => ({
    conversation: chat.conversations[chat.conversation[message]],
    id: chat.id[message],
    reply_to: corrections.get(message).map((parent) => chat.id[parent]),
  }));
  return rows.map((row) => `${JSON.stringify(row)}\n`).join("");
}

function applyEdits() {
  corrections.clear();
  // Those that the page was made with count too, so that each download can replace the one before.
  for (const message of chat.corrected) corrections.set(message, chat.parents[message]);
  for (const { message, parents } of edits) corrections.set(message, parents);
}
