// The page that `audit export` writes: labels stay in the browser, until they are saved as a file.

const drawn = JSON.parse($("drawn").textContent);
const NO_STORAGE = "This browser keeps nothing for this page. Save your labels as a file before you close it.";

// An answer's mark is its `comment` and, once it has one, its `label` and that label's `entry` number.
const markKey = (item) => `mark ${drawn.audit} ${drawn.rater} ${item}`;
const markOf = (item) => ({ item, label: "", comment: "", ...kept.get(markKey(item)) });
const marks = () => drawn.items.map(({ id }) => markOf(id));
const latest = (all) => all.reduce((last, mark) => (mark.entry > (last?.entry ?? 0) ? mark : last), null);
const change = (mark, changes) => kept.set(markKey(mark.item), { ...mark, ...changes });

function stateAt(wanted) {
  const { items, ...fixed } = drawn;
  const all = marks();
  const queue = all.filter(({ label }) => !label);
  const next = queue.find(({ item }) => item === wanted) ?? queue[0];
  return {
    ...fixed,
    view: "label",
    done: all.length - queue.length,
    total: all.length,
    last: latest(all),
    item: next && { ...items.find(({ id }) => id === next.item), comment: next.comment },
    notice: kept.refused.size ? NO_STORAGE : "",
  };
}

async function send(action, body) {
  const mark = body?.item && markOf(body.item);
  if (action === "comment") return change(mark, { comment: body.comment });
  if (action === "undo" && mark.entry === body.entry) change(mark, { label: "", entry: 0 });
  if (action === "label") {
    const label = drawn.choices.find(({ value }) => value === body.value)?.name ?? String(body.value);
    if (mark.label && mark.entry !== body.replaces) {
      const rival = mark.label === label ? null : { entry: mark.entry, instead: label };
      return { ...stateAt(), notice: `You had already labelled that answer ${mark.label}, which stands.`, rival };
    }
    change(mark, { label, comment: body.comment ?? mark.comment, entry: Math.max(Date.now(), (latest(marks())?.entry ?? 0) + 1) });
  }
  return stateAt(body?.item);
}

function showFinished() {
  $("finished-title").textContent = state.total ? `You have labelled all ${counted(state.total, "answer")}` : "There is nothing to label";
}

// The rows of a sheet, which `audit import` reads.
function download() {
  const rows = marks().map(({ item, label, comment }) => ({ item, label, comment, truegap_audit: drawn.audit }));
  const file = new Blob([JSON.stringify(rows, null, 1)], { type: "application/json" });
  Object.assign(make("a", ""), { href: URL.createObjectURL(file), download: drawn.saveAs }).click();
  focusMarks();
}

for (const button of document.querySelectorAll(".download")) button.addEventListener("click", download);
window.addEventListener("beforeunload", (event) => kept.refused.size && event.preventDefault());
