// The list of threads: beside the messages, or in a drawer on a phone.

import { NONE, conversationLabel, isSystem, nameOf, textOf } from "../model/chat.js";
import { dayLabel, timeLabel } from "../model/dates.js";
import { QUESTION_KINDS } from "../model/filters.js";
import { isAlone, messagesInThreadOf, threadOf } from "../model/threads.js";
import { on, view } from "../model/view.js";
import { byId, counted, element, numeral, paint } from "./dom.js";
import { focusList, messageList, topMessage } from "./message_list.js";
import { isThreadOpen, openThread, toggleThread } from "./navigation.js";
import { previewNode } from "./text.js";
import { VirtualList } from "./virtual_list.js";

const THREAD_HEIGHT = 68;

/** The listed thread that the reader is at, or NONE. */
let followed = NONE;

const threadList = new VirtualList({
  scroller: byId("threads"),
  guessHeight: () => THREAD_HEIGHT,
  buildRow: buildThreadRow,
  afterDraw() {
    for (const [thread, button] of threadList.rows) {
      button.ariaPressed = isThreadOpen(thread);
      button.ariaCurrent = thread === followed;
    }
  },
});

export function startThreadList() {
  on("filter", listThreads);
  on("draw", followReader);
  byId("toggle-threads").onclick = () => setDrawerOpen(!isDrawerOpen());
  byId("backdrop").onclick = () => setDrawerOpen(false);
}

export const isDrawerOpen = () => byId("toggle-threads").ariaExpanded === "true";

export function setDrawerOpen(isOpen) {
  byId("toggle-threads").ariaExpanded = isOpen;
  document.body.classList.toggle("drawer-open", isOpen);
  if (isOpen && followed !== NONE) threadList.reveal(followed);
}

/** Open the next thread of the list (1) or the previous one (-1). With none open, start at the reader's place. */
export function stepThread(step) {
  const isOpen = view.filters.thread !== NONE;
  const index = threadList.indexNear(threadOf(isOpen ? view.filters.thread : topMessage()));
  const thread = threadList.items[isOpen ? index + step : index];
  if (thread !== undefined) openThread(thread);
}

function listThreads() {
  // A message that is alone is listed only where it is what the reader looks for.
  const listsLoneMessages = view.filters.search !== "" || QUESTION_KINDS.includes(view.filters.show);
  const isListed = (message) => !isAlone(message) || (listsLoneMessages && !isSystem(message));
  const threads = [...new Set(view.matching.filter(isListed).map(threadOf))].sort((one, other) => one - other);
  const place = threadList.place();
  followed = NONE;
  threadList.setItems(threads, threads.includes(place?.item) ? place : null);
  byId("thread-count").textContent = counted(threads.length, "thread") + (listsLoneMessages ? "" : " with replies");
}

/** The list moves only when the reader reaches another thread, so that it can still be scrolled by itself. */
function followReader() {
  if (topMessage() === NONE || threadList.items.length === 0) return;
  const onScreen = [...messageList.rows.keys()].filter((message) => message >= topMessage() && messageList.isInView(message));
  const selection = onScreen.filter((message) => message === view.selected);
  const threads = [...selection, ...onScreen.sort((one, other) => one - other)].map(threadOf);
  const thread = threads.find((near) => threadList.has(near)) ?? threadList.items[threadList.indexNear(topMessage())];
  if (thread === followed) return;
  followed = thread;
  threadList.reveal(thread);
}

function buildThreadRow(thread) {
  const when = [dayLabel(thread, { short: true }), timeLabel(thread)].filter(Boolean).join(" · ");
  const where = conversationLabel(thread);
  const size = messagesInThreadOf(thread).length;
  const button = element(
    "button",
    { className: "thread" },
    element("b", {}, nameOf(thread)),
    element("small", { title: counted(size, "message") }, numeral(size)),
    previewNode(textOf(thread)),
    element("span", { className: "when" }, where, where && when && " · ", element("time", {}, when)),
  );
  button.onclick = () => {
    setDrawerOpen(false);
    toggleThread(thread);
    focusList();
  };
  return paint(button, thread);
}
