// The bar over the questions, for choosing a week and seeing how many of its questions were solved.

import { NONE } from "../model/chat.js";
import { weekLabel, weekOf } from "../model/dates.js";
import { QUESTION_KINDS, matchingMessages } from "../model/filters.js";
import { allQuestions, statusOf } from "../model/questions.js";
import { on, view } from "../model/view.js";
import { byId, numeral } from "./dom.js";
import { removeFilters, setFilters } from "./navigation.js";

/** The Mondays of the weeks in which somebody asked, in order. */
const weeks = [...new Set(allQuestions.map(weekOf))].filter((week) => week !== NONE).sort((one, other) => one - other);

const isShowingQuestions = () => QUESTION_KINDS.includes(view.filters.show);
const nextWeekOf = (step) => (step > 0 ? weeks.find((week) => week > view.filters.week) : previousWeek());
const previousWeek = () => weeks.findLast((week) => view.filters.week === NONE || week < view.filters.week);

export function startQuestionBar() {
  for (const week of weeks.toReversed()) byId("week").add(new Option(weekLabel(week), week));
  byId("weeks").hidden = weeks.length === 0;
  byId("week").onchange = (event) => setFilters({ week: Number(event.target.value) });
  for (const kind of QUESTION_KINDS) byId(`show-${kind}`).onclick = () => setFilters({ show: kind });
  on("filter", showQuestionCounts);
}

/** Show the questions of the latest week that has any under the present filters, or leave them. */
export function toggleQuestions() {
  if (isShowingQuestions()) return removeFilters("show", "week", "thread");
  const questions = matchingMessages({ ...view.filters, show: "questions" });
  setFilters({ show: "questions", week: questions.reduce((latest, question) => Math.max(latest, weekOf(question)), NONE) });
}

/** Go to the next week that has questions (1), or to the previous one (-1). */
export function stepWeek(step) {
  if (isShowingQuestions() && nextWeekOf(step) !== undefined) setFilters({ week: nextWeekOf(step) });
}

function showQuestionCounts() {
  byId("toggle-questions").ariaPressed = isShowingQuestions();
  byId("question-bar").hidden = !isShowingQuestions() || view.filters.thread !== NONE;
  if (byId("question-bar").hidden) return;
  byId("week").value = view.filters.week;
  byId("previous-week").disabled = nextWeekOf(-1) === undefined;
  byId("next-week").disabled = nextWeekOf(1) === undefined;
  const questions = matchingMessages({ ...view.filters, show: "questions" });
  for (const kind of QUESTION_KINDS) {
    const ofKind = questions.filter((question) => kind === "questions" || statusOf(question) === kind);
    byId(`show-${kind}`).ariaPressed = kind === view.filters.show;
    byId(`show-${kind}`).querySelector("b").textContent = numeral(ofKind.length);
  }
}
