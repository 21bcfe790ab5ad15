// Filters, search and links for each list of cases. Every case is in the page without it.
document.documentElement.classList.add("tg-scripted");

const PAGE = 25;

/** Text as it is searched: no accents or capitals, and straight quotes. */
function plain(text) {
  return text
    .normalize("NFKD")
    .replace(/[\u0300-\u036f]/g, "")
    .replace(/[‘’ʼ]/g, "'")
    .replace(/[“”„]/g, '"')
    .toLowerCase();
}

function idOf(row) {
  return row.querySelector(".tg-id").textContent;
}

function explore(list) {
  const rows = [...list.querySelector(".tg-list").children];
  const box = list.querySelector("input");
  const status = list.querySelector("[role=status]");
  const more = list.querySelector(".tg-more");
  const kinds = [...list.querySelectorAll(".tg-kinds button")];
  const selects = [...list.querySelectorAll("select")];
  const whole = status.textContent;
  const texts = new Map();
  let kind = "";
  let most = PAGE;
  let shown = [];

  function textOf(row) {
    if (!texts.has(row)) {
      const parts = [...row.querySelectorAll(".tg-id, .tg-answer")];
      texts.set(row, plain(parts.map((part) => part.textContent).join("\n")));
    }
    return texts.get(row);
  }

  function draw(linked) {
    const words = plain(box.value).split(/\s+/).filter(Boolean);
    const chosen = selects.map((select) =>
      // With a metric chosen, "broken" means broken on that metric.
      select.value && select.name === "metric" ? select.value + kind : select.value,
    );
    const tokens = [kind, ...chosen].filter(Boolean).map((token) => ` ${token} `);
    const found = rows.filter(
      (row) =>
        tokens.every((token) => ` ${row.dataset.is} `.includes(token)) &&
        words.every((word) => textOf(row).includes(word)),
    );
    for (const row of shown) row.classList.remove("tg-shown");
    // A handful more is not worth a button.
    shown = found.length < most + 10 ? [...found] : found.slice(0, most);
    if (linked && !shown.includes(linked)) shown.push(linked);
    for (const row of shown) row.classList.add("tg-shown");
    if (found.length === 1) found[0].open = true;
    for (const button of kinds) button.setAttribute("aria-pressed", button.value === kind);
    const count = (number) => number.toLocaleString("en");
    const listed = rows.length < status.dataset.total ? " listed" : "";
    const matching = `${count(found.length)} of the ${count(rows.length)}${listed} cases match`;
    const left = found.length - shown.length;
    status.textContent =
      (tokens.length + words.length ? matching : whole) +
      (left > 0 ? `; ${count(shown.length)} are shown` : "");
    more.hidden = left <= 0;
    more.textContent = `Show ${count(Math.min(left, 4 * PAGE))} more`;
  }

  function refilter() {
    most = PAGE;
    draw();
  }

  function follow() {
    const wanted = new URLSearchParams(location.hash.slice(1)).get("case");
    const row = wanted !== null && rows.find((one) => idOf(one) === wanted);
    draw(row);
    if (row) {
      row.open = true;
      row.scrollIntoView();
    }
    return row;
  }

  function opened(row) {
    if (row.querySelector(".tg-link")) return;
    const link = document.createElement("a");
    link.className = "tg-link";
    link.href = `#${new URLSearchParams({ case: idOf(row) })}`;
    link.textContent = "Link to this case";
    row.lastElementChild.append(link);
    const answers = [...row.querySelectorAll(".tg-side")].map((side) => side.querySelector(".tg-said"));
    if (answers.length === 2 && answers.every(Boolean)) markDifferences(...answers);
  }

  box.addEventListener("input", refilter);
  for (const select of selects) select.addEventListener("change", refilter);
  for (const button of kinds) {
    button.addEventListener("click", () => {
      kind = button.value;
      refilter();
    });
  }
  more.addEventListener("click", () => {
    most += 4 * PAGE;
    draw();
  });
  list.addEventListener("toggle", ({ target }) => target.matches(".tg-case[open]") && opened(target), true);
  addEventListener("hashchange", follow);
  list.querySelector(".tg-tools").hidden = false;
  if (!follow() && rows[0].querySelector(".tg-answer")) rows[0].open = true;
}

addEventListener("DOMContentLoaded", () => document.querySelectorAll(".tg-cases").forEach(explore));
