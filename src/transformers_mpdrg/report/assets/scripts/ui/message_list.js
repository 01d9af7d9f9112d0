// The list of messages, in the middle of the page.

import { NONE, chat } from "../model/chat.js";
import { inSameSection } from "../model/dates.js";
import { threadOf } from "../model/threads.js";
import { emit, view } from "../model/view.js";
import { drawArcs } from "./arcs.js";
import { byId } from "./dom.js";
import { buildMessageRow } from "./rows.js";
import { VirtualList } from "./virtual_list.js";

byId("list").style.setProperty("--widest-name", `${widestName()}px`);

export const messageList = new VirtualList({
  scroller: byId("list"),
  guessHeight: () => parseFloat(getComputedStyle(byId("list")).getPropertyValue("--usual-row-height")),
  buildRow: (message) => buildMessageRow(message, messageList),
  // The day bar names the day at the top, so even a short last day has to get there.
  lastTop: (messages) => messages.findLast((message, index) => index > 0 && !inSameSection(messages[index - 1], message)),
  afterDraw() {
    markSelection();
    drawArcs(messageList);
    emit("draw");
  },
});

/** Send the keys to the list, as after a click on a menu or a thread. */
export const focusList = () => byId("list").focus({ preventScroll: true, focusVisible: false });

/** The first message that is mostly on the screen, or NONE. */
export function topMessage() {
  const place = messageList.place();
  if (place === null) return NONE;
  const isMostlyHidden = place.offset > messageList.rows.get(place.item)?.offsetHeight / 2;
  const next = messageList.items[messageList.indexNear(place.item) + 1];
  return isMostlyHidden && messageList.isInView(next) ? next : place.item;
}

/** Bring a message into view and, if it is taller than the screen, the first hit of the search in it. */
export function revealHit(message) {
  messageList.reveal(message);
  const mark = messageList.rows.get(message).querySelector(".message mark, .generated mark");
  const list = byId("list").getBoundingClientRect();
  const box = mark?.getBoundingClientRect();
  if (!box || box.bottom <= list.bottom) return;
  const { offset } = messageList.placeRelativeTo(message);
  messageList.scrollTo({ item: message, offset: offset + box.top - (list.top + list.bottom) / 2 });
}

/** Each row is a grid of its own, so the column of names has to be told its width. */
function widestName() {
  const ruler = document.createElement("canvas").getContext("2d");
  const { fontSize, fontFamily } = getComputedStyle(byId("list"));
  ruler.font = `600 ${fontSize} ${fontFamily}`;
  return chat.speakers.reduce((widest, name) => Math.max(widest, Math.ceil(ruler.measureText(name).width) + 1), 0);
}

function markSelection() {
  for (const [message, row] of messageList.rows) {
    row.ariaSelected = message === view.selected;
    row.classList.toggle("related", view.selected !== NONE && threadOf(message) === threadOf(view.selected));
  }
  if (messageList.rows.has(view.selected)) byId("list").setAttribute("aria-activedescendant", `m${view.selected}`);
  else byId("list").removeAttribute("aria-activedescendant");
}
