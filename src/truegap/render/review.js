// The review queue: decisions that outlast a reload, keys, and the list to save.
function review(queue) {
  const cases = [...queue.querySelector(".tg-queue").children];
  const kind = queue.querySelector("select");
  const status = queue.querySelector("[role=status]");
  const key = `truegap-review-${queue.dataset.key}`;
  const decisionOn = (row) => row.querySelector("input:checked")?.value;
  let remembers = true;

  function mark(row, decision) {
    for (const choice of row.querySelectorAll("input")) choice.checked = choice.value === decision;
  }

  function draw() {
    for (const row of cases) {
      row.hidden = kind.value !== "" && !row.dataset.kinds.split("|").includes(kind.value);
      row.dataset.decision = decisionOn(row) ?? "";
    }
    const shown = cases.filter((row) => !row.hidden);
    const excluded = cases.filter((row) => decisionOn(row) === "exclude").length;
    status.textContent =
      `${shown.filter(decisionOn).length} of ${shown.length} decided; ${excluded} to exclude` +
      (remembers ? "" : ". This browser will forget them: save before you leave.");
  }

  function restore() {
    try {
      const saved = new Map(JSON.parse(localStorage.getItem(key)));
      for (const row of cases) mark(row, saved.get(row.dataset.line));
    } catch {
      remembers = false;
    }
    draw();
  }

  function remember() {
    const decisions = cases.filter(decisionOn).map((row) => [row.dataset.line, decisionOn(row)]);
    try {
      localStorage.setItem(key, JSON.stringify(decisions));
    } catch {
      remembers = false;
    }
    draw();
  }

  function selectFirst() {
    const shown = cases.filter((row) => !row.hidden);
    (shown.find((row) => !decisionOn(row)) ?? shown[0]).focus({ preventScroll: true });
  }

  function save() {
    const lines = [
      ...[...queue.querySelectorAll("input[type=hidden]")].map((earlier) => earlier.value),
      ...cases.filter((row) => decisionOn(row) === "exclude").map((row) => row.dataset.line),
    ];
    const link = document.createElement("a");
    link.href = URL.createObjectURL(new Blob([`${lines.join("\n")}\n`], { type: "text/plain" }));
    link.download = "exclude.txt";
    link.click();
    if (lines.length) return;
    status.textContent = "The saved list is empty: no case is marked Exclude.";
    selectFirst();
  }

  function press(event) {
    if (event.ctrlKey || event.metaKey || event.altKey || event.target === kind) return;
    const shown = cases.filter((row) => !row.hidden);
    const at = shown.findIndex((row) => row.contains(document.activeElement));
    const decisions = { x: "exclude", s: "keep", u: "" };
    const steps = { j: 1, k: -1, x: 1, s: 1, u: 0 };
    // A decision needs a case in focus, so that a stray key decides nothing.
    if (!Object.hasOwn(steps, event.key) || (at < 0 && event.key in decisions)) return;
    event.preventDefault();
    if (event.key in decisions) {
      if (event.repeat) return;
      mark(shown[at], decisions[event.key]);
      remember();
    }
    const next = shown[Math.min(Math.max(at + steps[event.key], 0), shown.length - 1)];
    next.focus({ preventScroll: true });
    next.scrollIntoView();
  }

  kind.addEventListener("change", draw);
  queue.querySelector(".tg-queue").addEventListener("change", remember);
  queue.querySelector(".tg-save").addEventListener("click", save);
  addEventListener("keydown", press);
  // The same page may be open in another tab.
  addEventListener("storage", restore);
  restore();
  selectFirst();
}

addEventListener("DOMContentLoaded", () => document.querySelectorAll(".tg-review").forEach(review));
