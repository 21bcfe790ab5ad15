// The labelling page. Users' text only ever goes in through textContent.

const $ = (id) => document.getElementById(id);
const PROSE = ["question", "reference", "answer"];
// A longer pause is a break, and says nothing of the pace.
const BREAK_SECONDS = 300;

let state = null;
let busy = false;
let shownAt = 0;
const seconds = [];

function make(tag, className, ...children) {
  const node = Object.assign(document.createElement(tag), { className });
  node.append(...children);
  return node;
}

const counted = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
const capital = (text) => text[0].toUpperCase() + text.slice(1);
const quoted = (word) => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);

// The page moves on only with the server's reply, which comes once the label is on disk.
async function ask(path, body) {
  if (busy) return false;
  busy = true;
  document.body.ariaBusy = "true";
  let problem = "";
  try {
    const headers = { "Content-Type": "application/json" };
    const reply = await fetch(path, body && { method: "POST", headers, body: JSON.stringify(body) });
    const found = await reply.json();
    if (reply.ok) show(found);
    else problem = found.error;
  } catch {
    problem = "Cannot reach truegap. Run truegap audit label again, then carry on here: earlier labels are safe.";
  }
  $("problem").hidden = !problem;
  $("problem").textContent = problem && (body ? "Not saved. " : "") + problem;
  busy = false;
  document.body.ariaBusy = "false";
  return !problem;
}

const about = (item) => ({ item, view: state.view, rater: state.rater });

async function give(value) {
  if (!state?.item) return;
  const took = (performance.now() - shownAt) / 1000;
  const label = { ...about(state.item.id), value, comment: $("comment").value, rubric: state.rubric.version };
  if ((await ask("/api/label", label)) && took < BREAK_SECONDS) seconds.push(took);
}

function undo() {
  if (state?.last) ask("/api/undo", about(state.last.item));
}

function show(next) {
  const before = state;
  state = next;
  showProgress();
  showRubric(before);
  $("item").hidden = $("controls").hidden = !state.item;
  $("finished").hidden = Boolean(state.item);
  $("undo").hidden = !state.last;
  $("last").textContent = state.last ? `Last saved: ${state.last.label}` : "Each label is saved as you give it.";
  if (!before) showChoices();
  if (state.item) showItem();
  else showFinished();
  $("main").scrollTop = 0;
  (state.item && !$("rating").hidden ? $("number") : $("main")).focus();
  shownAt = performance.now();
}

function showProgress() {
  const { done, total, view, rater } = state;
  $("doing").textContent = view === "settle" ? "Settling as" : "Labelling as";
  $("rater").textContent = rater;
  $("count").textContent = `${done} of ${total} done`;
  Object.assign($("progress"), { max: total || 1, value: total ? done : 1 });
  document.title = `${done} of ${total} · truegap`;
  const recent = seconds.slice(-30);
  const minutes = Math.ceil((recent.reduce((a, b) => a + b, 0) / recent.length) * (total - done) / 60);
  $("pace").textContent = recent.length >= 5 && done < total ? `about ${minutes} min left` : "";
}

function showRubric(before) {
  const { version, text } = state.rubric;
  $("rubric-version").textContent = version > 1 ? `version ${version}` : "";
  $("rubric-text").textContent = text;
  if (before && before.rubric.version !== version) $("rubric").open = true;
  $("regrade").hidden = !state.regrade;
  $("regrade").textContent = `The rubric has changed: ${counted(state.regrade, "answer")} that you labelled will come up again.`;
}

function showChoices() {
  const buttons = state.choices.map(({ name, value, key, tone }) => {
    const button = make("button", `tg-${tone}`, make("span", "", capital(name)));
    if (value === null) button.firstChild.append(make("small", "", " or cannot verify"));
    if (key !== name) button.append(Object.assign(make("kbd", "", key.toUpperCase()), { ariaHidden: "true" }));
    Object.assign(button, { type: "button", ariaKeyShortcuts: key });
    // The second click of a double click would label an answer that nobody has read.
    button.addEventListener("click", (event) => event.detail === 2 && isFresh() || give(value));
    return button;
  });
  $("choices").replaceChildren(...buttons);
  $("choices").classList.toggle("many", buttons.length > 4);
  const [min, max] = state.scale;
  $("rating").hidden = buttons.length > 1;
  Object.assign($("number"), { min, max, placeholder: `${min} to ${max}` });
}

const isFresh = () => performance.now() - shownAt < 300;

function showItem() {
  const { id, texts, comment, opinions } = state.item;
  if ($("item").dataset.id !== id || !$("comment").value) $("comment").value = comment;
  $("item").dataset.id = id;
  $("texts").replaceChildren(...texts.map(([name, text]) => {
    const body = make("div", text.trim() ? "text" : "text empty", text.trim() ? text : "(empty)");
    body.dir = "auto";
    const kind = PROSE.includes(name) ? name : "evidence";
    return make("section", kind + (text.length > 280 ? " long" : ""), make("h3", "", name), body);
  }));
  $("opinions").replaceChildren(...opinions.map(({ rater, label, tone, comment }) =>
    make("li", "", make("span", "tg-soft", rater), make("strong", `tg-${tone}`, capital(label)), make("div", "text", comment))));
  $("number").value = "";
}

function showFinished() {
  const { view, total, disputes, file } = state;
  delete $("item").dataset.id;
  const settling = view === "settle";
  $("finished-title").textContent = !settling
    ? `You have labelled all ${counted(total, "answer")}`
    : total ? "Every disagreement is settled" : "There is nothing to settle";
  $("finished-text").textContent = disputes
    ? `Raters disagree on ${counted(disputes, "answer")}. Each counts as ambiguous until it has a final label.`
    : "";
  $("switch").hidden = !disputes;
  $("switch").textContent = `Settle ${counted(disputes ?? 0, "disagreement")}`;
  $("next").textContent = `truegap audit report ${quoted(file)}`;
}

document.addEventListener("keydown", (event) => {
  if (!state || $("editor").open || event.isComposing || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.target === $("comment")) {
    if (event.key === "Escape" || (event.key === "Enter" && !event.shiftKey)) {
      event.preventDefault();
      ($("rating").hidden ? $("main") : $("number")).focus();
    }
    return;
  }
  const key = event.key.toLowerCase();
  const choice = state.choices.find((one) => one.key === key);
  const action = choice ? () => give(choice.value) : { u: undo, c: () => $("comment").focus() }[key];
  if (!action) return;
  event.preventDefault();
  // A key that is held down must not run through the queue.
  if (!event.repeat) action();
});

$("undo").addEventListener("click", undo);
$("switch").addEventListener("click", () => ask("/api/state?view=settle"));
$("rating").addEventListener("submit", (event) => {
  event.preventDefault();
  give($("number").valueAsNumber);
});
$("edit").addEventListener("click", () => {
  if ($("problem").hidden || !$("draft").value) $("draft").value = state.rubric.text;
  $("editor").returnValue = "";
  $("editor").showModal();
});
$("editor").addEventListener("close", () => {
  if ($("editor").returnValue === "save") ask("/api/rubric", { text: $("draft").value });
});

ask("/api/state");
