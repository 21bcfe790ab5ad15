for (const list of document.querySelectorAll(".tg-cases")) {
  const box = list.querySelector("input");
  const status = list.querySelector("[role=status]");
  const more = list.querySelector(".tg-more");
  const count = status.textContent;
  const cases = [...list.querySelectorAll(".tg-case")].map((element) => ({
    element,
    text: element.textContent.toLowerCase(),
  }));
  box.hidden = false;
  box.addEventListener("input", () => {
    const words = box.value.toLowerCase().split(/\s+/).filter(Boolean);
    for (const { element, text } of cases) {
      element.hidden = !words.every((word) => text.includes(word));
    }
    const found = cases.filter(({ element }) => !element.hidden).length;
    status.textContent = words.length ? `${found} of the ${cases.length} listed match` : count;
    if (more) {
      more.open = words.length > 0;
      more.firstElementChild.hidden = more.open;
    }
  });
}
