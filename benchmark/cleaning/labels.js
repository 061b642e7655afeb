// The review page's behaviour. Users' text enters the page only through textContent.
"use strict";

const AT_ONCE = 120; // The grid grows by this many images as one scrolls.
const $ = (id) => document.getElementById(id);
const data = JSON.parse($("data").textContent);
const first = new Set(data.first);
const rows = [...data.first, ...data.rows.filter((row) => !first.has(row))];
const storageKey = `delta-bench-decisions-${data.key}`;

const EXPLANATIONS = {
  "wrong label": "The label may be wrong.",
  "filled blank": "It has no label.",
  "narrowed set": "Its label names several classes.",
  "rare class": "Its class has too few images to judge by.",
  copy: "Another file shows the same picture.",
  leak: "A held-out image shows the same picture.",
  stray: "It may be of none of the classes.",
  blurred: "It is far more blurred than the others.",
  dark: "It is far darker than the others.",
  empty: "It shows almost nothing.",
};

let decisions = {}; // A row's decision is [what, label, in bulk].
const history = [];
let shown = [];
let place = 0;

function element(tag, text = "", className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

const percent = (share) => `${Math.round(100 * share)}%`;
const count = (number) => number.toLocaleString("en");

// Decisions

function load() {
  try {
    decisions = JSON.parse(localStorage.getItem(storageKey)) ?? {};
  } catch {
    $("unsaved").hidden = false;
  }
}

function store(changes) {
  for (const [row, decision] of changes) {
    if (decision) decisions[row] = decision;
    else delete decisions[row];
  }
  try {
    localStorage.setItem(storageKey, JSON.stringify(decisions));
  } catch {
    $("unsaved").hidden = false;
  }
}

// To accept that an image is a stray is to exclude it, and never to give it a class.
const shouldGo = (image) => image.action === "exclude" || image.reason === "stray";
const secondChoice = (image) => (shouldGo(image) ? data.classes[image.likeliest[0]] : image.runner_up);

function decisionOf(row, what, label, inBulk) {
  const image = data.images[row];
  if (what === "exclude" || (what === "accept" && shouldGo(image))) {
    return ["exclude", "", inBulk];
  }
  return [what, { accept: image.inferred, reject: image.given }[what] ?? label, inBulk];
}

function decide(chosen, what, label = "", inBulk = false) {
  history.push(chosen.map((row) => [row, decisions[row]]));
  store(chosen.map((row) => [row, decisionOf(row, what, label, inBulk)]));
}

function decideCurrent(what, label) {
  if (!shown.length) return;
  decide([shown[place]], what, label);
  refreshCard(place);
  select(place + 1);
}

function decideAll() {
  const open = shown.filter((row) => !decisions[row]);
  const what = $("bulk").value;
  // A key can change a closed menu, so one slip must not decide thousands of images.
  if (open.length && confirm(`Really ${what} all ${count(open.length)}?`)) {
    decide(open, what, "", true);
  }
  $("bulk").blur();
  filter();
}

function undo() {
  const changes = history.pop();
  if (!changes) return;
  store(changes);
  filter(changes[0][0]);
}

function download() {
  // A spreadsheet would run a cell that starts like a formula.
  const cell = (text) => `"${text.replace(/^(?=[=+\-@\t\r])/, "'").replaceAll('"', '""')}"`;
  const made = Object.entries(decisions).map(([row, [what, label, inBulk]]) => {
    return [data.images[row].file, what, label, inBulk ? "true" : ""];
  });
  const lines = [["file", "decision", "label", "in_bulk"], ...data.earlier, ...made];
  const text = `\ufeff${lines.map((line) => line.map(cell).join(",")).join("\r\n")}\r\n`;
  const href = URL.createObjectURL(new Blob([text], { type: "text/csv" }));
  Object.assign(element("a"), { href, download: "decisions.csv" }).click();
}

// The grid

function filter(wanted) {
  const [name, action, reason] = ["class", "action", "reason"].map((id) => $(id).value);
  shown = rows.filter((row) => {
    const image = data.images[row];
    const classes = [...image.named, image.likeliest[0]];
    return (
      (!name || classes.includes(Number(name))) &&
      (!action || image.action === action) &&
      (!reason || image.reason === reason) &&
      !($("open").checked && decisions[row])
    );
  });
  const starts = first.has(shown[0]);
  $("advice").textContent = starts
    ? "Begin with the starred images. Their answers settle the most in the next round."
    : shown.length
      ? ""
      : "There is nothing to review here.";
  $("grid").replaceChildren();
  select(Math.max(0, shown.indexOf(wanted)), wanted !== undefined);
}

function figureOf(row, ...lines) {
  const figure = element("figure");
  const caption = element("figcaption");
  figure.title = data.images[row].file;
  if (data.pictures[row]) {
    const src = `data:image/jpeg;base64,${data.pictures[row]}`;
    figure.append(Object.assign(element("img"), { src, alt: figure.title }));
  } else {
    lines.unshift(figure.title);
  }
  caption.append(...lines.map((line) => (line instanceof Node ? line : element("div", line))));
  figure.append(caption);
  return figure;
}

function alternative(image) {
  if (shouldGo(image)) return "";
  if (image.inferred !== image.given) return `\u2192 ${image.inferred}, ${percent(image.confidence)}`;
  return ["wrong label", "rare class"].includes(image.reason) ? `or ${image.runner_up}?` : "";
}

function outcome(row) {
  const [what, label] = decisions[row] ?? [];
  if (!what) return "";
  return what === "exclude" ? "\u2717 excluded" : `\u2713 ${label || "no label"}`;
}

function cardOf(index) {
  const row = shown[index];
  const { given, action, reason } = data.images[row];
  const card = figureOf(
    row,
    given || "no label",
    alternative(data.images[row]),
    element("small", `${first.has(row) ? "\u2605 " : ""}${action}: ${reason}`),
    element("div", outcome(row), "decision"),
  );
  card.className = `${action}${decisions[row] ? " decided" : ""}`;
  card.onclick = () => select(index);
  return card;
}

function refreshCard(index) {
  $("grid").children[index]?.replaceWith(cardOf(index));
}

function grow(upTo) {
  const end = Math.min(shown.length, upTo + AT_ONCE);
  for (let index = $("grid").children.length; index < end; index++) {
    $("grid").append(cardOf(index));
  }
}

function select(index, scroll = true) {
  $("grid").children[place]?.removeAttribute("aria-current");
  place = Math.max(0, Math.min(index, shown.length - 1));
  if (place >= $("grid").children.length) grow(place);
  const card = $("grid").children[place];
  card?.setAttribute("aria-current", "true");
  if (scroll) card?.scrollIntoView({ block: "nearest" });
  $("detail").hidden = !card;
  if (card) showDetail(shown[place]);
  showProgress();
}

function showProgress() {
  const open = count(shown.filter((row) => !decisions[row]).length);
  const choices = { accept: "Accept them all", reject: "Reject them all", exclude: "Exclude them all" };
  fill("bulk", `Decide all ${open}\u2026`, Object.entries(choices));
  $("progress").textContent = `${count(Object.keys(decisions).length)} of ${count(rows.length)} decided`;
  $("undo").disabled = !history.length;
}

// One image, beside others

function showDetail(row) {
  const image = data.images[row];
  const sentences = [EXPLANATIONS[image.reason]];
  if (image.given) {
    // These probabilities presume that the image is of some class.
    const share = shouldGo(image) ? "" : ` (${percent(image.given_probability)})`;
    sentences.push(`Given: ${image.given}${share}.`);
  }
  $("outcome").textContent = outcome(row);
  sentences.push(alternative(image).replace(/^or/, "Or"));
  $("file").textContent = image.split === "train" ? image.file : `${image.file} (${image.split})`;
  $("finding").textContent = sentences.join(" ");
  $("large").replaceChildren(...figureOf(row).getElementsByTagName("img"));
  const suggestion = shouldGo(image) ? "excluding it" : image.inferred;
  setButton("accept", `Accept ${suggestion}`, "A");
  $("accept").disabled = !shouldGo(image) && image.inferred === image.given;
  if ($("accept").disabled) setButton("accept", "Nothing to accept", "A");
  setButton("reject", image.given ? `Keep ${image.given}` : "Leave it blank", "R");
  setButton("second", `It is ${secondChoice(image)}`, "S");
  $("second").disabled = ["", image.given].includes(secondChoice(image));

  const classes = [...new Set([image.likeliest[0], ...image.named.slice(0, 3), image.likeliest[1]])];
  const others = (data.copies[row] ?? []).map((x) => {
    return figureOf(x, data.images[x].given || "no label", element("small", data.images[x].file));
  });
  const examples = (c) => (data.typical[c] ?? []).filter((x) => x !== row).map((x) => figureOf(x));
  $("beside").replaceChildren(
    ...strip("Its copies and its group", others),
    ...classes.flatMap((c) => strip(`Typical: ${data.classes[c]}`, examples(c))),
  );
}

function setButton(button, text, key) {
  $(button).replaceChildren(`${text} `, element("kbd", key));
}

function strip(heading, figures) {
  const images = element("div", "", "images");
  images.append(...figures);
  return figures.length ? [element("h2", heading), images] : [];
}

function pickOther() {
  const typed = $("other").value.trim().toLowerCase();
  const exact = data.classes.filter((x) => x === $("other").value);
  const same = data.classes.filter((x) => x.toLowerCase() === typed);
  const partial = data.classes.filter((x) => typed && x.toLowerCase().includes(typed));
  const match = [exact, same, partial].find((each) => each.length === 1);
  const fault = partial.length ? "Type enough to name one class." : "There is no such class.";
  $("other").setCustomValidity(match ? "" : fault);
  if (!$("other").reportValidity()) return;
  $("other").value = "";
  $("other").blur();
  decideCurrent("change", match[0]);
}

// Wiring

function fill(id, any, choices) {
  $(id).replaceChildren(new Option(any, ""), ...choices.map(([x, text]) => new Option(text, x)));
}

function tally(column) {
  const counts = new Map();
  for (const row of rows) {
    const value = data.images[row][column];
    counts.set(value, (counts.get(value) ?? 0) + 1);
  }
  return [...counts].map(([value, number]) => [value, `${value} (${count(number)})`]);
}

function moveByRows(rowsDown) {
  const across = getComputedStyle($("grid")).gridTemplateColumns.split(" ").length;
  select(place + rowsDown * across);
}

const KEYS = {
  a: () => $("accept").click(),
  r: () => $("reject").click(),
  x: () => $("exclude").click(),
  s: () => $("second").click(),
  c: () => $("other").focus(),
  u: undo,
  j: () => select(place + 1),
  k: () => select(place - 1),
  arrowright: () => select(place + 1),
  arrowleft: () => select(place - 1),
  arrowdown: () => moveByRows(1),
  arrowup: () => moveByRows(-1),
};

document.addEventListener("keydown", (event) => {
  const key = event.key.toLowerCase();
  if (event.target === $("other")) {
    $("other").setCustomValidity("");
    if (key === "enter") pickOther();
    if (key === "escape") $("other").blur();
  } else if (KEYS[key] && !event.target.matches("select")) {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    KEYS[key]();
  }
});

fill("class", "Any class", [...data.classes.entries()]);
fill("action", "Any action", tally("action"));
fill("reason", "Any reason", tally("reason"));
$("classes").append(...data.classes.map((x) => new Option(x)));
for (const id of ["class", "action", "reason", "open"]) {
  $(id).onchange = () => {
    $(id).blur(); // The next key then decides an image, and does not change the filter.
    filter();
  };
}
for (const what of ["accept", "reject", "exclude"]) $(what).onclick = () => decideCurrent(what);
// A click on the list of classes is a choice, and typing is one only after Enter.
$("other").oninput = (event) => {
  if ([undefined, "insertReplacementText"].includes(event.inputType)) pickOther();
};
$("second").onclick = () => {
  if (shown.length) decideCurrent("change", secondChoice(data.images[shown[place]]));
};
$("bulk").onchange = decideAll;
$("undo").onclick = undo;
$("download").onclick = download;
// Another tab with this page may decide too.
window.addEventListener("storage", () => {
  load();
  filter(shown[place]);
});
new IntersectionObserver(
  ([end]) => end.isIntersecting && grow($("grid").children.length),
  { rootMargin: "600px" },
).observe($("more"));
load();
filter();
