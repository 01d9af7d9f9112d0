// The panel under the messages, which shows the link under review and its candidates.

import { NONE, nameOf, textOf } from "../model/chat.js";
import { corrections, disputedEdits, hasEdits } from "../model/corrections.js";
import { gapLabel, timeLabel } from "../model/dates.js";
import { candidatesOf, linkSource, parentsOf, startsThread } from "../model/links.js";
import { on, view } from "../model/view.js";
import { byId, counted, element, meter, numeral, paint } from "./dom.js";
import { messageList } from "./message_list.js";
import { shownMessages } from "./navigation.js";
import { canConfirm, canUndo, hasPreviousLink, messageUnderReview } from "./review.js";
import { textNode } from "./text.js";

export function startReviewPanel() {
  on("filter", showDispute);
  on("select", showPanel);
  on("draw", numberCandidateRows);
}

function showDispute() {
  const { length } = disputedEdits();
  byId("dispute").hidden = length === 0;
  byId("disputed-count").textContent = counted(length, "link");
}

function showPanel() {
  const message = messageUnderReview();
  const isPicking = view.pickingFor !== NONE;
  document.body.classList.toggle("picking", isPicking);
  byId("review").hidden = !view.isReviewing;
  byId("toggle-review").ariaPressed = view.isReviewing;
  // If the button came only with the first correction, it would push a phone's panel from under the finger.
  byId("download").disabled = corrections.size === 0 && !hasEdits();
  byId("download").hidden = byId("download").disabled && !view.isReviewing;
  byId("correction-count").textContent = numeral(corrections.size);
  if (!view.isReviewing) return;

  byId("review-title").textContent = panelTitle(message, isPicking);
  const waiting = shownMessages().filter((message) => linkSource(message) === "predicted");
  byId("progress").textContent = `${numeral(corrections.size)} done, ${numeral(waiting.length)} to go`;
  byId("reviewed").replaceChildren(...(message === NONE ? [] : [paint(messageSummary(message, timeLabel(message)), message)]));
  const candidates = message === NONE || isPicking ? [] : candidatesOf(message);
  byId("candidates").replaceChildren(...candidates.map((candidate, index) => candidateButton(message, candidate, index)));

  const movesOn = corrections.has(message) && message === view.review.stoppedAt;
  byId("confirm-label").textContent = movesOn ? "Next link" : "Confirm";
  byId("confirm").disabled = isPicking || !canConfirm(message) || (corrections.has(message) && !movesOn);
  byId("pick-label").textContent = isPicking ? "Cancel" : "Pick another";
  byId("pick").disabled = message === NONE;
  byId("undo").disabled = !canUndo();
  byId("previous-link").disabled = !hasPreviousLink();
}

function panelTitle(message, isPicking) {
  if (message === NONE) return "Select a message to review its link";
  if (isPicking) return "Pick the message that this replies to";
  const titles = { corrected: "Corrected", confirmed: "Confirmed", given: "The chat gives this link" };
  return titles[linkSource(message)] ?? "What does this reply to?";
}

function messageSummary(message, when) {
  return element(
    "span",
    { className: "summary" },
    element("span", { className: "time" }, when),
    element("bdi", { className: "quoted-name" }, nameOf(message)),
    " ",
    textNode(textOf(message)),
  );
}

function candidateButton(message, { parent, probability }, index) {
  const isNewThread = parent === NONE;
  const number = isNewThread ? 0 : index + 1;
  // A time of day would hide that a candidate is from last week.
  const gap = isNewThread ? "" : gapLabel(parent, message);
  const button = element(
    "button",
    { className: "candidate", ariaPressed: isNewThread ? startsThread(message) : parentsOf(message).includes(parent) },
    element("kbd", {}, String(number)),
    isNewThread ? element("span", { className: "summary" }, "Nothing: it starts a thread") : messageSummary(parent, gap && `−${gap}`),
    probability !== null && element("span", { className: "link" }, ...meter(probability)),
  );
  Object.assign(button.dataset, { command: "chooseCandidate", number });
  if (isNewThread) return button;
  button.title = textOf(parent);
  return paint(button, parent);
}

/** Give the candidates their numbers in the list as well, where the reader sees them in context. */
function numberCandidateRows() {
  const message = messageUnderReview();
  const parents = message === NONE ? [] : candidatesOf(message).map((candidate) => candidate.parent);
  for (const [listed, row] of messageList.rows) {
    const { dataset } = row.querySelector(".message");
    if (parents.includes(listed)) dataset.candidate = parents.indexOf(listed) + 1;
    else delete dataset.candidate;
  }
}
