// What the reader is looking at. `navigation.js` changes it, and the parts of the page listen.

import { NONE } from "./chat.js";
import { NO_FILTERS } from "./filters.js";

/** How far a review has come. Each entry of the browser's history keeps its own. */
export const NO_REVIEW = Object.freeze({
  /** The message that stepping last stopped at, or NONE. */
  stoppedAt: NONE,
  /** The stops before that one, as `{stoppedAt, selected}`. */
  trail: [],
  /** The fragment of the view from which the reader began to step, to return to. */
  viewBefore: null,
});

export const view = {
  filters: NO_FILTERS,
  /** The messages that pass the filters. They are the list's, unless a thread is open. */
  matching: [],
  selected: NONE,
  isReviewing: false,
  review: NO_REVIEW,
  /** The message for which the reader is picking a parent in the list, or NONE. */
  pickingFor: NONE,
};

const events = new EventTarget();

/**
 * Call `listener` on an event:
 * - "filter": the filters or the links changed, so the list holds other messages;
 * - "select": the selection changed, or the review panel opened or closed;
 * - "draw": the list drew its rows, as it does when it scrolls.
 */
export const on = (event, listener) => events.addEventListener(event, () => listener());

export const emit = (event) => events.dispatchEvent(new Event(event));
