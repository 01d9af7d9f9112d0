// Which questions nobody else replied to. `answers/questions.py` found the questions. Whether each has an answer is
// worked out here, so that it follows the reader's corrections.

import { chat, isSystem } from "./chat.js";
import { parentsOf } from "./links.js";
import { joinedTo, messagesInThreadOf } from "./threads.js";

/** For each question, the asker's messages that make it up. People often ask in pieces. */
const openings = new Map(chat.questions);

export function isUnanswered(question) {
  if (!openings.has(question)) return false;
  const asking = new Set(openings.get(question));
  for (const message of messagesInThreadOf(question)) {
    const parent = parentsOf(message).at(-1) ?? joinedTo(message);
    if (isSystem(message) || !asking.has(parent)) continue;
    if (chat.speaker[message] !== chat.speaker[question]) return false;
    asking.add(message);
  }
  return true;
}
