// Which messages the list shows.

import { NONE, allMessages, chat, generatedRepliesTo, isSystem } from "./chat.js";
import { corrections } from "./corrections.js";
import { weekOf } from "./dates.js";
import { isUnsure, linkSource } from "./links.js";
import { statusOf } from "./questions.js";
import { hasAllTerms, searchTerms } from "./search.js";

/** Every filter, switched off. `show` is one of KINDS, `week` a Monday, and `thread` any message of the open thread. */
export const NO_FILTERS = Object.freeze({ search: "", conversation: NONE, speaker: NONE, show: "all", week: NONE, thread: NONE });

export const QUESTION_KINDS = ["questions", "unanswered", "discussed", "solved"];

export const KINDS = new Map([
  ["all", { label: "All messages", includes: () => true }],
  ["questions", { label: "Questions", includes: (message) => statusOf(message) !== undefined }],
  ["unanswered", { label: "Unanswered questions", includes: (message) => statusOf(message) === "unanswered" }],
  ["discussed", { label: "Discussed questions", includes: (message) => statusOf(message) === "discussed" }],
  ["solved", { label: "Solved questions", includes: (message) => statusOf(message) === "solved" }],
  ["generated", { label: "Generated replies", includes: (message) => generatedRepliesTo(message).length > 0 }],
  ["spoken", { label: "No system lines", includes: (message) => !isSystem(message) }],
  ["given", { label: "Given links", includes: (message) => linkSource(message) === "given" }],
  ["predicted", { label: "Predicted links", includes: (message) => linkSource(message) === "predicted" }],
  ["unsure", { label: "Links under 50%", includes: isUnsure }],
  ["corrected", { label: "Your corrections", includes: (message) => corrections.has(message) }],
]);

/** The names of the filters that are on. */
export const activeFilters = (filters) => Object.keys(NO_FILTERS).filter((name) => filters[name] !== NO_FILTERS[name]);

/** The messages that pass every filter but the thread's. An open thread is shown whole, whatever the others say. */
export function matchingMessages({ search, conversation, speaker, show, week }) {
  const terms = searchTerms(search);
  const kind = KINDS.get(show);
  return allMessages.filter(
    (message) =>
      (conversation === NONE || chat.conversation[message] === conversation) &&
      (speaker === NONE || chat.speaker[message] === speaker) &&
      (week === NONE || weekOf(message) === week) &&
      (terms.length === 0 || hasAllTerms(message, terms)) &&
      kind.includes(message),
  );
}
