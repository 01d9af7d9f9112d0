// Days and times of day. The message table keeps no time zones, so times are shown as stored and name none.

import { NONE, allMessages, chat, inSameConversation } from "./chat.js";

const DAY_SECONDS = 86_400;
const FIRST_REAL_DAY = 3_500; // In 1979. Earlier times come from a log that has no dates.

const LONG_DATE = new Intl.DateTimeFormat("en-GB", { dateStyle: "full", timeZone: "UTC" });
const SHORT_DATE = new Intl.DateTimeFormat("en-GB", { dateStyle: "medium", timeZone: "UTC" });

/** Each message's day, counted from 1970, or null. A message with no time is on the day of the one before it. */
export const days = [];
for (const message of allMessages) {
  const time = chat.time[message];
  if (time !== null) days.push(Math.floor(time / DAY_SECONDS));
  else days.push(inSameConversation(message, message - 1) ? days[message - 1] : null);
}

const distinctDays = [...new Set(days)].filter((day) => day !== null).sort((one, other) => one - other);

/** The days that are dates of the calendar, in order. */
export const calendarDays = distinctDays.filter((day) => day >= FIRST_REAL_DAY);

const toDate = (day) => new Date(day * DAY_SECONDS * 1000);
export const toIsoDate = (day) => toDate(day).toISOString().slice(0, "2024-01-31".length);
export const fromIsoDate = (text) => Date.parse(text) / 1000 / DAY_SECONDS;

/** Such as "Tuesday, 14 November 2023". A log with no dates has "Day 2", or nothing if it lasts one day. */
export function dayLabel(message, { short = false } = {}) {
  const day = days[message];
  if (day === null) return "";
  if (day >= FIRST_REAL_DAY) return (short ? SHORT_DATE : LONG_DATE).format(toDate(day));
  return distinctDays.length > 1 ? `Day ${day - distinctDays[0] + 1}` : "";
}

/** Day 0 was a Thursday. */
const mondayOf = (day) => (day >= FIRST_REAL_DAY ? day - ((day + 3) % 7) : NONE);

/** The Monday of a message's week, or NONE for a message with no date. */
export const weekOf = (message) => mondayOf(days[message]);

/** Such as "4 – 10 Mar 2024". */
export const weekLabel = (monday) => SHORT_DATE.formatRange(toDate(monday), toDate(monday + 6));

/** The Monday of the week of a date such as "2024-03-06", or NONE for any other text. */
export const weekFromIsoDate = (text) => (/^\d{4}-\d\d-\d\d$/.test(text) ? mondayOf(fromIsoDate(text)) : NONE);

/** Such as "22:13", or "" for a message with no time. */
export function timeLabel(message) {
  const time = chat.time[message];
  return time === null ? "" : new Date(time * 1000).toISOString().match(/T(\d\d:\d\d)/)[1];
}

/** How long before a message an earlier one came, such as "5 min", or "" where either has no time. */
export function gapLabel(earlier, message) {
  if (chat.time[earlier] === null || chat.time[message] === null) return "";
  const minutes = Math.max(0, Math.round((chat.time[message] - chat.time[earlier]) / 60));
  if (minutes < 60) return `${minutes} min`;
  return minutes < 48 * 60 ? `${Math.round(minutes / 60)} h` : `${Math.round(minutes / (24 * 60))} days`;
}

/** Whether two messages share their conversation and their day. */
export const inSameSection = (one, other) => inSameConversation(one, other) && days[one] === days[other];

/** The first of `messages` on the day nearest to `day`, if possible in the conversation of `current`. */
export function firstOnNearestDay(messages, day, current) {
  const OTHER_CONVERSATION_COST = 0.5; // Less than a day, so it only settles ties.
  let best = NONE;
  let lowestCost = Infinity;
  for (const message of messages) {
    if (days[message] === null) continue;
    const cost = Math.abs(days[message] - day) + (inSameConversation(message, current) ? 0 : OTHER_CONVERSATION_COST);
    if (cost < lowestCost) [best, lowestCost] = [message, cost];
  }
  return best;
}
