// What each message replies to, with the reader's corrections applied.

import { NONE, allMessages, chat, inSameConversation, isSystem } from "./chat.js";
import { corrections, isFromFile, isTakenBack } from "./corrections.js";

const UNSURE_BELOW = 0.5;
const FEWEST_CANDIDATES = 3;

const uncorrected = new Map(chat.corrected.map((message, index) => [message, chat.uncorrected[index]]));

/** For each message, the number of the thread that the platform keeps it in, or NONE. */
export const knownThreads = [...chat.known_thread];

/** The predictions that stand in for links which the reader's edits have ruled out or taken back. */
const guesses = new Map();

/** A column's value for a message's link, apart from what the reader has set. */
export function linkColumn(column, message) {
  const changed = guesses.get(message) ?? (isTakenBack(message) ? uncorrected.get(message) : null);
  return changed ? changed[column] : chat[column][message];
}

/** A message's parents: [] if it starts a thread, null if that is unknown, NONE for one outside the chat. */
export const linkOf = (message) => corrections.get(message) ?? linkColumn("parents", message);

/**
 * Work out what follows from the reader's edits, by the rules of `chat/corrections.py` and the parser. A corrected
 * message joins its parent's known thread and takes its given replies along. No prediction leaves a known thread.
 */
export function followEdits() {
  guesses.clear();
  const latestIn = new Map();
  const hasMoved = (message) => knownThreads[message] !== chat.known_thread[message];
  for (const message of allMessages) {
    const parent = linkOf(message)?.at(-1) ?? NONE;
    const isEdited = corrections.has(message) && !isFromFile(message);
    const isPredicted = !corrections.has(message) && wasPredicted(message);
    let thread = linkColumn("known_thread", message);
    if (parent !== NONE && (isEdited || (hasMoved(parent) && !isPredicted))) thread = knownThreads[parent];
    else if (isEdited && latestIn.has(thread)) thread = NONE;
    knownThreads[message] = thread;

    const isCutOff = isPredicted && parent !== NONE && hasMoved(parent) && knownThreads[parent] !== thread;
    if (isCutOff || (isTakenBack(message) && linkOf(message) === null)) {
      guesses.set(message, nextGuess(message, latestIn.get(thread)));
    }
    if (thread !== NONE && !isSystem(message)) latestIn.set(thread, message);
  }
}

/** The likeliest candidate that shares the message's known thread, or else the latest message of that thread. */
function nextGuess(message, latestInThread) {
  const fits = ([distance]) => (distance === 0 ? latestInThread === undefined : knownThreads[message - distance] === knownThreads[message]);
  const [best] = (chat.candidates[message] ?? []).filter(fits).sort((one, other) => other[1] - one[1]);
  const distance = best?.[0] ?? message - (latestInThread ?? message);
  return { parents: distance === 0 ? [] : [message - distance], source: "parser", confidence: best ? best[1] / 100 : null };
}

/** The parents that the chat holds. */
export const parentsOf = (message) => (linkOf(message) ?? []).filter((parent) => parent !== NONE && parent !== message);

export const startsThread = (message) => linkOf(message)?.length === 0;

/** Where a link comes from: "corrected", "confirmed", "given", "predicted" or "unknown". A system line has "none". */
export function linkSource(message) {
  if (corrections.has(message)) {
    const isUnchanged = String(corrections.get(message)) === String(chat.parents[message]);
    return isUnchanged && !uncorrected.has(message) ? "confirmed" : "corrected";
  }
  if (isSystem(message)) return "none";
  if (linkOf(message) === null) return "unknown";
  return wasPredicted(message) ? "predicted" : "given";
}

/** From 0 to 1. Only a prediction can be below 1. */
export const confidenceOf = (message) => (linkSource(message) === "predicted" ? (linkColumn("confidence", message) ?? 1) : 1);

export const isUnsure = (message) => confidenceOf(message) < UNSURE_BELOW;

export const canBeParent = (parent, message) => parent < message && inSameConversation(parent, message) && !isSystem(parent);

/**
 * What a message may reply to, as `{parent, probability}`, likeliest first. The last has the parent NONE, and stands
 * for starting a thread. The probability is null where nothing has ranked the candidate.
 */
export function candidatesOf(message) {
  const probabilities = new Map();
  for (const [distance, percent] of chat.candidates[message] ?? []) {
    probabilities.set(distance === 0 ? NONE : message - distance, percent / 100);
  }
  // The chat's own link may come from another model than the ranking does, and it keeps its own confidence.
  const original = chat.parents[message];
  if (original !== null && chat.confidence[message] !== null) {
    probabilities.set(original.at(-1) ?? NONE, chat.confidence[message]);
  }

  const parents = new Set([...(original ?? []), ...probabilities.keys(), ...parentsOf(message)]);
  parents.delete(NONE);
  for (let earlier = message - 1; parents.size < FEWEST_CANDIDATES && inSameConversation(earlier, message); earlier--) {
    if (!isSystem(earlier)) parents.add(earlier);
  }

  const toCandidate = (parent) => ({ parent, probability: probabilities.get(parent) ?? null });
  const candidates = [...parents].map(toCandidate).sort((one, other) => other.probability - one.probability);
  return [...candidates, toCandidate(NONE)];
}

/** The messages whose links were predicted, the least sure first. Reviewing one does not change the order. */
export function reviewOrder(messages) {
  const confidence = (message) => linkColumn("confidence", message) ?? 1;
  const predicted = messages.filter((message) => !isSystem(message) && wasPredicted(message));
  return predicted.sort((one, other) => confidence(one) - confidence(other) || one - other);
}

function wasPredicted(message) {
  return linkColumn("parents", message) !== null && (linkColumn("source", message) ?? "given") !== "given";
}
