// The search box and menus, the chips that show which filters are on, and the counts.

import { NONE, allMessages, chat, isSystem, nameOf } from "../model/chat.js";
import { weekLabel } from "../model/dates.js";
import { KINDS, NO_FILTERS, QUESTION_KINDS, activeFilters } from "../model/filters.js";
import { threadOf } from "../model/threads.js";
import { on, view } from "../model/view.js";
import { byId, counted, element, numeral, paint } from "./dom.js";
import { focusList } from "./message_list.js";
import { removeFilters, setFilters, shownMessages } from "./navigation.js";

const MENUS = { conversation: Number, speaker: Number, show: String }; // Each filter, and the type of its values.
const ALWAYS_OFFERED = ["all", ...QUESTION_KINDS, "corrected"];

const CHIP_LABELS = {
  search: (query) => `Search: ${query}`,
  conversation: (conversation) => `In ${chat.conversations[conversation]}`,
  speaker: (speaker) => `From ${chat.speakers[speaker]}`,
  show: (kind) => KINDS.get(kind).label,
  week: weekLabel,
  thread: (message) => `Thread by ${nameOf(threadOf(message))}`,
};

export function startToolbar() {
  fillMenus();
  for (const [name, type] of Object.entries(MENUS)) {
    byId(name).onchange = (event) => changeFilter(name, type(event.target.value));
  }
  byId("search").oninput = (event) => changeFilter("search", event.target.value.trim());
  byId("toggle-menus").onclick = (event) => {
    event.target.ariaExpanded = document.body.classList.toggle("menus-open");
  };
  on("filter", showFilters);
}

function fillMenus() {
  chat.conversations.forEach((name, conversation) => byId("conversation").add(new Option(name, conversation)));
  byId("conversation").hidden = chat.conversations.length < 2;

  const spoken = allMessages.filter((message) => !isSystem(message));
  const speakers = [...new Set(spoken.map((message) => chat.speaker[message]))];
  const { compare } = new Intl.Collator(undefined, { numeric: true });
  speakers.sort((one, other) => compare(chat.speakers[one], chat.speakers[other]));
  for (const speaker of speakers) byId("speaker").add(new Option(chat.speakers[speaker], speaker));

  for (const [name, { label, includes }] of KINDS) {
    if (ALWAYS_OFFERED.includes(name) || allMessages.some(includes)) byId("show").add(new Option(label, name));
  }
}

function changeFilter(name, value) {
  if (value === view.filters[name]) return;
  // A search is one entry in the history, however many letters it has.
  const isStillTyping = name === "search" && view.filters.search !== "" && view.filters.thread === NONE;
  if (value === NO_FILTERS[name]) removeFilters(name);
  else setFilters({ [name]: value }, { newEntry: !isStillTyping });
}

function showFilters() {
  const { filters } = view;
  for (const name of Object.keys(MENUS)) byId(name).value = filters[name];
  if (byId("search").value.trim() !== filters.search) byId("search").value = filters.search;

  const active = activeFilters(filters);
  byId("chips").replaceChildren(...active.map(chip));
  byId("filter-bar").hidden = active.length === 0;

  const shown = shownMessages();
  byId("empty").hidden = shown.length > 0;
  byId("status").textContent = summary(shown);
}

function chip(name) {
  const label = CHIP_LABELS[name](view.filters[name]);
  const button = element("button", { className: "chip", ariaLabel: `Remove the filter: ${label}` }, element("span", {}, label));
  button.dataset.filter = name;
  button.onclick = () => {
    removeFilters(name);
    focusList();
  };
  return name === "thread" ? paint(button, view.filters.thread) : button;
}

function summary(shown) {
  const threads = new Set(shown.filter((message) => !isSystem(message)).map(threadOf));
  const part = shown.length < allMessages.length ? `${numeral(shown.length)} of ` : "";
  const replies = chat.replies.length > 0 ? `, generated replies: ${numeral(chat.replies.length)}` : "";
  return `${part}${counted(allMessages.length, "message")} in ${counted(threads.size, "thread")}${replies}`;
}
