// Threads and their colours, worked out from the links. A thread is known by its first message.

import { NONE, addTo, allMessages } from "./chat.js";
import { followEdits, knownThreads, linkColumn, linkOf, parentsOf } from "./links.js";

const COLOURS = [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]; // As in base.css.
const NEIGHBOURHOOD = 200; // How many messages either way a new thread's colour should stand out from.

let firstMessages = new Int32Array();
let members = new Map();
let children = new Map();
const colours = new Map();

export const threadOf = (message) => firstMessages[message];
export const messagesInThreadOf = (message) => members.get(threadOf(message));
export const childrenOf = (message) => children.get(message) ?? [];
export const isAlone = (message) => messagesInThreadOf(message).length === 1;

/** The number of the colour of a message's thread, or NONE for a message that is alone. */
export const colourOf = (message) => (isAlone(message) ? NONE : colours.get(threadOf(message)));

/** Work out the threads afresh. One that had a colour keeps it, so a correction changes only what it touches. */
export function findThreads() {
  followEdits();
  firstMessages = findFirstMessages();
  members = new Map();
  children = new Map();
  for (const message of allMessages) {
    addTo(members, threadOf(message), message);
    for (const parent of parentsOf(message)) addTo(children, parent, message);
  }
  const uncoloured = [...members.keys()].filter((thread) => !isAlone(thread) && !colours.has(thread));
  if (colours.size === 0) colourInTurn(uncoloured);
  else for (const thread of uncoloured) colours.set(thread, colourFarthestFrom(thread));
}

/** Each message's thread, as `mpdrg parse` names it: the known one, or else that of its last parent. */
function findFirstMessages() {
  // A key is the message that starts a thread or, below NONE, the number of a thread that no link holds together.
  const keys = new Int32Array(allMessages.length);
  const numbered = (number) => NONE - 1 - number;
  const firstWithKey = new Map();
  return Int32Array.from(allMessages, (message) => {
    const parent = linkOf(message)?.at(-1) ?? message;
    if (knownThreads[message] !== NONE) keys[message] = numbered(knownThreads[message]);
    else if (parent === NONE) keys[message] = numbered(linkColumn("missing_parent", message));
    else keys[message] = parent < message ? keys[parent] : parent;
    if (!firstWithKey.has(keys[message])) firstWithKey.set(keys[message], message);
    return firstWithKey.get(keys[message]);
  });
}

/** Give each thread the colour that has been out of use for longest. */
function colourInTurn(threads) {
  const lastUse = COLOURS.map(() => NONE);
  for (const thread of threads) {
    const colour = lastUse.indexOf(Math.min(...lastUse));
    lastUse[colour] = Math.max(lastUse[colour], members.get(thread).at(-1));
    colours.set(thread, colour);
  }
}

function colourFarthestFrom(message) {
  const unseen = new Set(COLOURS);
  for (let distance = 1; distance <= NEIGHBOURHOOD; distance++) {
    for (const neighbour of [message - distance, message + distance]) {
      if (unseen.size > 1) unseen.delete(colours.get(threadOf(neighbour)));
    }
  }
  return [...unseen][0];
}
