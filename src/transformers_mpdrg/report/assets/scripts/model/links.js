// What each message replies to, with the reader's corrections applied.

import { NONE, chat, inSameConversation, isSystem } from "./chat.js";
import { corrections } from "./corrections.js";

const UNSURE_BELOW = 0.5;
const FEWEST_CANDIDATES = 3;

/** A message's parents: [] if it starts a thread, null if that is unknown, NONE for one outside the chat. */
export const linkOf = (message) => corrections.get(message) ?? chat.parents[message];

/** The parents that the chat holds. */
export const parentsOf = (message) => (linkOf(message) ?? []).filter((parent) => parent !== NONE && parent !== message);

export const startsThread = (message) => linkOf(message)?.length === 0;

/** Where a link comes from: "corrected", "confirmed", "given", "predicted" or "unknown". A system line has "none". */
export function linkSource(message) {
  if (corrections.has(message)) {
    const isUnchanged = String(corrections.get(message)) === String(chat.parents[message]);
    return isUnchanged && !chat.corrected.includes(message) ? "confirmed" : "corrected";
  }
  if (isSystem(message)) return "none";
  if (chat.parents[message] === null) return "unknown";
  return wasPredicted(message) ? "predicted" : "given";
}

/** From 0 to 1. Only a prediction can be below 1. */
export const confidenceOf = (message) => (linkSource(message) === "predicted" ? (chat.confidence[message] ?? 1) : 1);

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
  const confidence = (message) => chat.confidence[message] ?? 1;
  const predicted = messages.filter((message) => !isSystem(message) && wasPredicted(message));
  return predicted.sort((one, other) => confidence(one) - confidence(other) || one - other);
}

function wasPredicted(message) {
  return chat.parents[message] !== null && (chat.source[message] ?? "given") !== "given";
}
