// A view as the fragment of the page's address, such as `#search=grub&top=520&offset=12&message=523`.
// It holds ids and names rather than positions, so a link still works on a page made from a longer export.

import { NONE, allMessages, chat, conversationLabel } from "./chat.js";
import { toIsoDate, weekFromIsoDate } from "./dates.js";
import { KINDS, NO_FILTERS } from "./filters.js";

/** The fragment for `{filters, place, selected, isReviewing}`. A place is `{item, offset}`, as in VirtualList. */
export function toFragment({ filters = NO_FILTERS, place = null, selected = NONE, isReviewing = false }) {
  const fields = {
    conversation: chat.conversations[filters.conversation],
    speaker: chat.speakers[filters.speaker],
    show: filters.show !== NO_FILTERS.show && filters.show,
    week: filters.week !== NONE && toIsoDate(filters.week),
    search: filters.search,
    thread: messageKey(filters.thread),
    top: place && messageKey(place.item),
    offset: place && Math.round(place.offset),
    message: messageKey(selected),
    review: isReviewing && "on",
  };
  return `#${new URLSearchParams(Object.entries(fields).filter(([, value]) => value))}`;
}

/** The reverse of `toFragment`. What this chat does not hold is left out, and `isComplete` is then false. */
export function fromFragment(fragment) {
  const fields = new URLSearchParams(fragment.slice(1));
  const filters = {
    search: fields.get("search") ?? "",
    conversation: chat.conversations.indexOf(fields.get("conversation")),
    speaker: chat.speakers.indexOf(fields.get("speaker")),
    show: KINDS.has(fields.get("show")) ? fields.get("show") : NO_FILTERS.show,
    week: weekFromIsoDate(fields.get("week")),
    thread: findMessage(fields.get("thread")),
  };
  const top = findMessage(fields.get("top"));
  const selected = findMessage(fields.get("message"));
  const found = { ...filters, top, message: selected };
  return {
    filters,
    place: top === NONE ? null : { item: top, offset: Number(fields.get("offset")) || 0 },
    selected,
    isReviewing: fields.has("review"),
    isComplete: [...fields.keys()].every((name) => found[name] !== NONE),
  };
}

function messageKey(message) {
  if (message === NONE) return "";
  const conversation = conversationLabel(message);
  return conversation ? `${conversation}/${chat.id[message]}` : chat.id[message];
}

function findMessage(key) {
  return key ? allMessages.findIndex((message) => key.endsWith(chat.id[message]) && key === messageKey(message)) : NONE;
}
