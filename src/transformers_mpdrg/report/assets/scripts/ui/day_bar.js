// The bar over the messages. It names the day in view, and jumps to another.

import { NONE, allMessages } from "../model/chat.js";
import { calendarDays, days, firstOnNearestDay, fromIsoDate, inSameSection, toIsoDate } from "../model/dates.js";
import { on } from "../model/view.js";
import { byId, notify } from "./dom.js";
import { focusList, messageList, topMessage } from "./message_list.js";
import { jumpTo } from "./navigation.js";
import { sectionLabel } from "./rows.js";

const datePicker = byId("day");

export function startDayBar() {
  byId("day-bar").hidden = !allMessages.some((message) => sectionLabel(message));
  datePicker.hidden = calendarDays.length === 0;
  if (calendarDays.length > 0) {
    datePicker.min = toIsoDate(calendarDays[0]);
    datePicker.max = toIsoDate(calendarDays.at(-1));
  }
  // A half-typed date is a change too, but it is seldom within the chat. Enter accepts any date.
  datePicker.onchange = () => datePicker.validity.valid && jumpToPickedDay();
  datePicker.onkeydown = (event) => {
    if (event.key !== "Enter") return;
    event.preventDefault();
    jumpToPickedDay();
    focusList();
  };
  on("draw", showCurrentDay);
}

/** Go to the start of the next day or conversation (1), or back to the start of this or the previous one (-1). */
export function stepDay(step) {
  const { items } = messageList;
  const startsSection = (index) => index === 0 || !inSameSection(items[index - 1], items[index]);
  for (let index = messageList.indexNear(topMessage()) + step; index in items; index += step) {
    if (startsSection(index)) return showAtTop(items[index]);
  }
}

function jumpToPickedDay() {
  if (datePicker.value === "") return;
  const day = fromIsoDate(datePicker.value);
  const message = firstOnNearestDay(messageList.items, day, topMessage());
  if (message === NONE) return;
  if (days[message] !== day) notify(`Nothing to show on ${datePicker.value}. This is the nearest day.`);
  showAtTop(message);
}

function showAtTop(message) {
  jumpTo(message, { place: { item: message, offset: 0 } });
}

function showCurrentDay() {
  const message = topMessage();
  byId("current-day").textContent = message === NONE ? "" : sectionLabel(message);
  const isBeingEdited = document.activeElement === datePicker;
  if (!isBeingEdited && days[message] >= calendarDays[0]) datePicker.value = toIsoDate(days[message]);
}
