// What the reader is looking at. `navigation.js` changes it, and the parts of the page listen.

import { NONE } from "./chat.js";
import { NO_FILTERS } from "./filters.js";

export const view = {
  filters: NO_FILTERS,
  /** The messages that pass the filters. They are the list's, unless a thread is open. */
  matching: [],
  selected: NONE,
  isReviewing: false,
};

const events = new EventTarget();

/**
 * Call `listener` on an event:
 * - "filter": the filters or the links changed, so the list holds other messages;
 * - "select": the selection changed, or the review panel opened or closed;
 * - "draw": the list drew its rows, as it does when it scrolls;
 * - "jump": the list went to a distant message.
 */
export const on = (event, listener) => events.addEventListener(event, () => listener());

export const emit = (event) => events.dispatchEvent(new Event(event));
