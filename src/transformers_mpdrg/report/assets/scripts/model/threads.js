// Threads and their colours, worked out from the links. A thread is known by its first message.

import { NONE, addTo, allMessages, chat } from "./chat.js";
import { corrections } from "./corrections.js";
import { parentsOf } from "./links.js";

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

/** The earlier message that the chat puts in the same thread, with no link to say so, or NONE. */
export const joinedTo = (message) => (corrections.has(message) ? NONE : chat.joined_to[message]);

/** The number of the colour of a message's thread, or NONE for a message that is alone. */
export const colourOf = (message) => (isAlone(message) ? NONE : colours.get(threadOf(message)));

/** Work out the threads afresh. One that had a colour keeps it, so a correction changes only what it touches. */
export function findThreads() {
  firstMessages = joinLinkedMessages();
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

/** Each message's thread, by union-find in which the earlier message always becomes the root. */
function joinLinkedMessages() {
  const roots = Int32Array.from(allMessages);
  const findRoot = (message) => {
    while (roots[message] !== message) {
      roots[message] = roots[roots[message]];
      message = roots[message];
    }
    return message;
  };
  const join = (one, other) => {
    const both = [findRoot(one), findRoot(other)];
    roots[Math.max(...both)] = Math.min(...both);
  };
  for (const message of allMessages) {
    for (const parent of parentsOf(message)) join(message, parent);
    if (joinedTo(message) !== NONE) join(message, joinedTo(message));
  }
  return Int32Array.from(allMessages, findRoot);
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
