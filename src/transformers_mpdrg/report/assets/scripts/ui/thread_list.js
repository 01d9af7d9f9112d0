// The list of threads: beside the messages, or in a drawer on a phone.

import { NONE, chat, conversationLabel, isSystem, nameOf } from "../model/chat.js";
import { dayLabel, timeLabel } from "../model/dates.js";
import { isAlone, messagesInThreadOf, threadOf } from "../model/threads.js";
import { on, view } from "../model/view.js";
import { byId, counted, element, numeral, paint } from "./dom.js";
import { focusList, topMessage } from "./message_list.js";
import { isThreadOpen, setFilters, toggleThread } from "./navigation.js";
import { previewNode } from "./text.js";
import { VirtualList } from "./virtual_list.js";

const THREAD_HEIGHT = 68;

const threadList = new VirtualList({
  scroller: byId("threads"),
  guessHeight: () => THREAD_HEIGHT,
  buildRow: buildThreadRow,
  afterDraw() {
    for (const [thread, button] of threadList.rows) button.ariaPressed = isThreadOpen(thread);
  },
});

export function startThreadList() {
  on("filter", listThreads);
  on("jump", scrollToReader);
  byId("toggle-threads").onclick = () => setDrawerOpen(!isDrawerOpen());
  byId("backdrop").onclick = () => setDrawerOpen(false);
}

export const isDrawerOpen = () => byId("toggle-threads").ariaExpanded === "true";

export function setDrawerOpen(isOpen) {
  byId("toggle-threads").ariaExpanded = isOpen;
  document.body.classList.toggle("drawer-open", isOpen);
  if (isOpen) scrollToReader();
}

/** Open the next thread of the list (1) or the previous one (-1). With none open, start at the reader's place. */
export function stepThread(step) {
  const isOpen = view.filters.thread !== NONE;
  const index = threadList.indexNear(threadOf(isOpen ? view.filters.thread : topMessage()));
  const thread = threadList.items[isOpen ? index + step : index];
  if (thread === undefined) return;
  setFilters({ thread });
  threadList.reveal(thread);
}

function listThreads() {
  // A message that is alone is listed only where it is what the reader looks for.
  const listsLoneMessages = view.filters.search !== "" || view.filters.show === "unanswered";
  const isListed = (message) => !isAlone(message) || (listsLoneMessages && !isSystem(message));
  const threads = [...new Set(view.matching.filter(isListed).map(threadOf))].sort((one, other) => one - other);
  const place = threadList.place();
  threadList.setItems(threads, threads.includes(place?.item) ? place : null);
  byId("thread-count").textContent = counted(threads.length, "thread") + (listsLoneMessages ? "" : " with replies");
}

function scrollToReader() {
  if (topMessage() === NONE || threadList.items.length === 0) return;
  const thread = threadList.items[threadList.indexNear(threadOf(topMessage()))];
  if (!threadList.isInView(thread)) threadList.scrollTo({ item: thread, offset: 0 });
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
    previewNode(chat.text[thread]),
    element("span", { className: "when" }, where, where && when && " · ", element("time", {}, when)),
  );
  button.onclick = () => {
    setDrawerOpen(false);
    toggleThread(thread);
    focusList();
  };
  return paint(button, thread);
}
