"use strict";
// Chat text reaches the page only as text nodes and tooltips. Only the rows near the viewport exist at any time.
const byId = (id) => document.getElementById(id);
const chat = JSON.parse(byId("data").textContent);
const [list, sheet, rows, arcs] = ["list", "sheet", "rows", "arcs"].map(byId);
const total = chat.text.length;
const ROW = 29, MARGIN = 400, THREADS_PER_PAGE = 200, UNSURE = 0.5;
const FIRST_DATE = 3e8; // Smaller times come from a log with no date.

const everything = chat.text.map((_, i) => i);
const members = chat.colours.map(() => []);
const children = everything.map(() => []), generated = everything.map(() => []);
const parentsOf = (i) => (chat.parents[i] ?? []).filter((parent) => parent >= 0 && parent !== i);
for (const i of everything) {
  members[chat.thread[i]].push(i);
  for (const parent of parentsOf(i)) children[parent].push(i);
}
for (const reply of chat.replies) generated[reply.message].push(reply);

const nameOf = (i) => chat.speakers[chat.speaker[i]];
const isLinked = (i) => chat.parents[i] !== null && !chat.system[i];
const isGiven = (i) => isLinked(i) && (chat.source[i] ?? "given") === "given";
const isPredicted = (i) => isLinked(i) && !isGiven(i);
const isUnsure = (i) => isPredicted(i) && (chat.confidence[i] ?? 1) < UNSURE;
const kinds = {
  all: () => true, spoken: (i) => !chat.system[i], given: isGiven, predicted: isPredicted, unsure: isUnsure,
  generated: (i) => generated[i].length > 0,
};
const percent = (share) => `${Math.round(100 * share)}%`;
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const stamp = (i) => (chat.time[i] === null ? "" : new Date(1000 * chat.time[i]).toJSON() ?? "");
const dateOf = (i) => (chat.time[i] >= FIRST_DATE ? stamp(i).split("T")[0] : "");

let shown = [], places = new Int32Array(total), tops = new Float64Array(1), listed = [];
let thread = -1, selected = -1, pattern = null;
const heights = new Float64Array(total).fill(ROW);
const drawn = new Map();

function element(tag, className, ...content) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...content);
  return node;
}

function paint(node, threadNumber) {
  const colour = chat.colours[threadNumber];
  node.style.setProperty("--c", colour < 0 ? "var(--faint)" : `var(--c${colour})`);
  return node;
}

// Each of these has a key, so they stay out of the tab order.
function action(className, title, onclick, ...content) {
  return Object.assign(element("button", className, ...content), { title, onclick, tabIndex: -1 });
}

function textNode(text) {
  const node = element("div", "text");
  (pattern ? text.split(pattern) : [text]).forEach((part, n) => node.append(n % 2 ? element("mark", "", part) : part));
  return node;
}

function linkNode(i) {
  if (chat.system[i]) return element("span", "");
  const confidence = chat.confidence[i];
  const node = action("link", "Show only this thread", () => filterThread(chat.thread[i]));
  if (isGiven(i)) node.append("given");
  else if (isPredicted(i)) {
    node.title = `Predicted by ${chat.source[i]}. ${node.title}`;
    if (confidence === null) node.append("predicted");
    else {
      node.append(element("span", "meter"), percent(confidence));
      node.style.setProperty("--share", percent(confidence));
    }
  } else node.append("unknown");
  return node;
}

function jumpNode(i) {
  const parent = parentsOf(i).at(-1);
  if (parent === undefined) return element("span", "jump", chat.parents[i]?.includes(-1) ? "parent not in this chat" : "");
  return action("jump", `${nameOf(parent)}: ${chat.text[parent].slice(0, 300)}`, () => select(parent), "to ", nameOf(parent));
}

function generatedNode(reply) {
  const note = reply.addressed ? "" : ", to no message in particular";
  const odds = reply.probability === null ? "" : `, probability ${percent(reply.probability)}`;
  const label = element("small", "", element("b", "", "Generated"), " as ", element("bdi", "", reply.speaker), note + odds);
  return element("div", "generated", label, textNode(reply.text));
}

function rowNode(i) {
  const node = paint(element("div", "row"), chat.thread[i]);
  node.id = `m${i}`;
  node.role = "option";
  node.ariaPosInSet = places[i] + 1;
  node.ariaSetSize = shown.length;
  node.classList.toggle("system", chat.system[i] === 1);
  node.classList.toggle("lone", chat.colours[chat.thread[i]] < 0);
  const heading = (n) => [chat.conversations.length > 1 && chat.conversations[chat.conversation[n]], dateOf(n)].filter(Boolean).join(", ");
  const before = shown[places[i] - 1];
  if (heading(i) && (before === undefined || heading(before) !== heading(i))) node.append(element("div", "divider", heading(i)));
  const time = element("span", "time", stamp(i).slice(-13, -8));
  time.title = `Message ${chat.id[i]}` + (dateOf(i) && `, ${dateOf(i)} UTC`);
  const name = action("name", nameOf(i), () => filterSpeaker(i), nameOf(i));
  node.append(element("div", "message", time, name, textNode(chat.text[i]), jumpNode(i), linkNode(i)), ...generated[i].map(generatedNode));
  node.onclick = (event) => event.target.closest("button") ? list.focus() : select(i, false);
  return node;
}

function measureTops() {
  tops = new Float64Array(shown.length + 1);
  shown.forEach((i, place) => (tops[place + 1] = tops[place] + heights[i]));
  sheet.style.height = `${tops[shown.length]}px`;
}

function placeAt(y) {
  let low = 0, high = shown.length - 1;
  while (low < high) {
    const middle = (low + high + 1) >> 1;
    if (tops[middle] <= y) low = middle;
    else high = middle - 1;
  }
  return low;
}

function render() {
  const anchor = placeAt(list.scrollTop), offset = list.scrollTop - tops[anchor];
  const atEnd = list.scrollTop > 0 && list.scrollTop + list.clientHeight >= tops[shown.length] - 1;
  const first = placeAt(list.scrollTop - MARGIN);
  const near = shown.slice(first, placeAt(list.scrollTop + list.clientHeight + MARGIN) + 1);
  for (const [i, node] of drawn) {
    if (!near.includes(i)) {
      node.remove();
      drawn.delete(i);
    }
  }
  // Rows that stay are left in place, which keeps the reader's text selection.
  let next = null;
  for (const i of near.toReversed()) {
    if (!drawn.has(i)) drawn.set(i, rows.insertBefore(rowNode(i), next));
    next = drawn.get(i);
    next.ariaSelected = i === selected;
    next.classList.toggle("related", selected >= 0 && chat.thread[i] === chat.thread[selected]);
  }
  const resized = near.filter((i) => Math.abs(drawn.get(i).getBoundingClientRect().height - heights[i]) > 0.5);
  if (resized.length) {
    for (const i of resized) heights[i] = drawn.get(i).getBoundingClientRect().height;
    measureTops();
    list.scrollTop = atEnd ? tops[shown.length] : tops[anchor] + offset;
    requestAnimationFrame(render);
  }
  rows.style.top = arcs.style.top = `${tops[first]}px`;
  drawArcs(first, near);
}

function shape(tag, i, attributes) {
  const node = paint(document.createElementNS(arcs.namespaceURI, tag), chat.thread[i]);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.classList.toggle("aside", selected >= 0 && chat.thread[i] !== chat.thread[selected]);
  return node;
}

function drawArcs(first, near) {
  const x = rows.offsetLeft - 10, last = first + near.length - 1, bottom = tops[last + 1] - tops[first];
  const y = (i) => {
    if (!drawn.has(i)) return places[i] < first ? -MARGIN : bottom + MARGIN;
    return drawn.get(i).querySelector(".message").offsetTop + ROW / 2;
  };
  const paths = [];
  // An arc that only passes by is drawn if it ends fairly near: a long thread's arcs would fill the margin.
  const sources = new Set([...shown.slice(first, last + 200), ...near.flatMap((i) => children[i].slice(0, 200))]);
  for (const i of sources) {
    for (const parent of places[i] < 0 ? [] : parentsOf(i)) {
      const [above, below] = places[parent] < places[i] ? [parent, i] : [i, parent];
      if (places[parent] < 0 || places[above] > last || places[below] < first) continue;
      const distance = places[below] - places[above], from = y(above), to = y(below);
      const width = (x - 6) * distance / (distance + 5), bend = Math.min((to - from) / 2, 2 * width);
      const d = `M${x} ${from}a${width} ${bend} 0 0 0 ${-width} ${bend}V${to - bend}a${width} ${bend} 0 0 0 ${width} ${bend}`;
      const className = isGiven(i) ? "given" : isUnsure(i) ? "unsure" : "";
      paths.push(shape("path", i, { d, class: className, "stroke-opacity": 0.45 + 0.55 * (chat.confidence[i] ?? 1) }));
    }
  }
  const dots = near.filter((i) => !chat.system[i] || children[i].length || parentsOf(i).length).map((i) => {
    const starts = chat.parents[i]?.length === 0;
    return shape("circle", i, { cx: x, cy: y(i), r: starts ? 4 : 2.5, class: starts ? "start" : "" });
  });
  arcs.replaceChildren(...paths, ...dots);
}

function reveal(i) {
  // The second pass corrects for rows whose height was only an estimate.
  for (let pass = 0; pass < 2; pass++) {
    const top = tops[places[i]], bottom = top + Math.min(heights[i], list.clientHeight);
    if (top < list.scrollTop - 2 * ROW || top > list.scrollTop + list.clientHeight + ROW) list.scrollTop = top - list.clientHeight / 3;
    list.scrollTop = Math.min(top, Math.max(list.scrollTop, bottom - list.clientHeight));
    render();
  }
}

function select(i, scroll = true) {
  if (i === undefined) return;
  selected = i;
  if (places[i] < 0) clearFilters();
  list.setAttribute("aria-activedescendant", `m${i}`);
  if (scroll) reveal(i);
  else render();
}

function applyFilters() {
  const [conversation, speaker] = ["conversation", "speaker"].map((id) => Number(byId(id).value));
  const query = byId("search").value.trim(), kind = byId("show").value;
  pattern = query ? new RegExp(`(${query.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")})`, "i") : null;
  const matches = (i) => pattern.test(chat.text[i]) || generated[i].some((reply) => pattern.test(reply.text));
  const passing = everything.filter((i) => (conversation < 0 || chat.conversation[i] === conversation)
    && (speaker < 0 || chat.speaker[i] === speaker) && kinds[kind](i) && (!pattern || matches(i)));
  shown = thread < 0 ? passing : passing.filter((i) => chat.thread[i] === thread);
  places.fill(-1);
  shown.forEach((i, place) => (places[i] = place));
  listed = [...new Set(passing.map((i) => chat.thread[i]))].filter((number) => members[number].length > 1);
  const threads = new Set(shown.filter((i) => !chat.system[i]).map((i) => chat.thread[i])).size;
  const part = shown.length < total ? `${shown.length.toLocaleString("en")} of ` : "";
  const extra = chat.replies.length ? `, generated replies: ${chat.replies.length}` : "";
  byId("status").textContent = `${part}${counted(total, "message")} in ${counted(threads, "thread")}${extra}`;
  byId("empty").hidden = shown.length > 0;
  byId("clear").disabled = conversation < 0 && speaker < 0 && thread < 0 && !query && kind === "all";
  drawn.clear();
  rows.replaceChildren();
  measureTops();
  list.scrollTop = 0;
  if (selected >= 0 && places[selected] < 0) selected = -1;
  if (selected >= 0) reveal(selected);
  else {
    list.removeAttribute("aria-activedescendant");
    render();
  }
}

function markThread() {
  for (const button of byId("threads").children) button.ariaPressed = Number(button.value) === thread;
}

function listThreads(restart) {
  const box = byId("threads");
  if (restart) box.replaceChildren();
  for (const number of listed.slice(box.childElementCount, box.childElementCount + THREADS_PER_PAGE)) {
    const start = members[number][0];
    const parts = [element("b", "", nameOf(start)), element("small", "", members[number].length), element("span", "", chat.text[start].slice(0, 120))];
    box.append(Object.assign(paint(element("button", "thread", ...parts), number), { value: number, onclick: () => filterThread(number) }));
  }
  markThread();
  byId("more").hidden = box.childElementCount >= listed.length;
}

function refresh() {
  applyFilters();
  listThreads(true);
}

function filterThread(number) {
  thread = thread === number ? -1 : number;
  applyFilters();
  markThread();
}

function filterSpeaker(i) {
  if (chat.system[i]) return;
  byId("speaker").value = Number(byId("speaker").value) === chat.speaker[i] ? -1 : chat.speaker[i];
  refresh();
}

function clearFilters() {
  byId("search").value = "";
  for (const id of ["conversation", "speaker", "show"]) byId(id).selectedIndex = 0;
  thread = -1;
  refresh();
}

function dismiss() {
  if (byId("clear").disabled) {
    selected = -1;
    list.removeAttribute("aria-activedescendant");
    render();
  } else clearFilters();
  list.focus();
}

const step = (by) => select(shown[selected < 0 ? placeAt(list.scrollTop) : places[selected] + by]);
const onSelected = (act) => () => selected >= 0 && act(selected);
const keys = new Map(Object.entries({
  j: () => step(1), k: () => step(-1), ArrowDown: () => step(1), ArrowUp: () => step(-1),
  Home: () => select(shown[0]), End: () => select(shown.at(-1)),
  p: onSelected((i) => select(parentsOf(i).at(-1))), r: onSelected((i) => select(children[i][0])),
  t: onSelected((i) => filterThread(chat.thread[i])), s: onSelected(filterSpeaker),
  "/": () => byId("search").focus(), Escape: dismiss,
}));
document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  if (event.target === byId("search") && event.key === "Enter") {
    list.focus();
    select(shown[0]);
  } else if (keys.has(event.key) && (event.key === "Escape" || !event.target.matches("input, select"))) {
    event.preventDefault();
    keys.get(event.key)();
  }
});

chat.conversations.forEach((name, number) => byId("conversation").add(new Option(name, number)));
byId("conversation").hidden = chat.conversations.length < 2;
const talkers = [...new Set(everything.filter(kinds.spoken).map((i) => chat.speaker[i]))];
talkers.sort((a, b) => chat.speakers[a].localeCompare(chat.speakers[b]));
for (const number of talkers) byId("speaker").add(new Option(chat.speakers[number], number));
for (const option of [...byId("show").options].slice(1)) if (!everything.some(kinds[option.value])) option.remove();
byId("search").oninput = refresh;
for (const id of ["conversation", "speaker", "show"]) byId(id).onchange = refresh;
byId("clear").onclick = dismiss;
byId("more").onclick = () => listThreads(false);
list.onscroll = render;
new ResizeObserver(render).observe(list);
refresh();
if (chat.replies.length) reveal(everything.find(kinds.generated));
list.focus({ focusVisible: false });
