// Marks the words in which two answers differ, whatever elements lay them out.

// Scripts that leave no spaces between words are compared letter by letter.
const WORD = /[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Thai}]\p{M}*|(?:(?![\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Thai}])[\p{L}\p{N}\p{M}])+|\S/gu;
const LARGEST_TABLE = 25e6;

function wordsIn(element) {
  const walker = document.createTreeWalker(element, NodeFilter.SHOW_TEXT);
  const words = [];
  while (walker.nextNode()) {
    const node = walker.currentNode;
    if (node.parentElement.closest(".tg-empty")) continue;
    for (const { 0: text, index } of node.data.matchAll(WORD)) words.push({ node, text, index });
  }
  return words;
}

/** Sets `shared` on the words of a longest common subsequence, and returns its length. */
function match(old, next) {
  let count = 0;
  const share = (i, j) => {
    old[i].shared = next[j].shared = true;
    count++;
  };
  let [start, n, m] = [0, old.length, next.length];
  while (start < n && start < m && old[start].text === next[start].text) share(start, start++);
  while (start < n && start < m && old[n - 1].text === next[m - 1].text) share(--n, --m);
  const width = m - start + 1;
  if ((n - start + 1) * width > LARGEST_TABLE) return count;
  const table = new Uint16Array((n - start + 1) * width);
  const at = (i, j) => (i - start) * width + j - start;
  for (let i = n - 1; i >= start; i--) {
    for (let j = m - 1, cell = at(i, j); j >= start; j--, cell--) {
      table[cell] =
        old[i].text === next[j].text
          ? table[cell + width + 1] + 1
          : Math.max(table[cell + width], table[cell + 1]);
    }
  }
  for (let i = start, j = start; i < n && j < m; ) {
    if (old[i].text === next[j].text) share(i++, j++);
    else if (table[at(i + 1, j)] >= table[at(i, j + 1)]) i++;
    else j++;
  }
  return count;
}

function wrap(words, name) {
  // From the end, so that the places of earlier words in a node still hold.
  for (let last = words.length - 1; last >= 0; last--) {
    if (words[last].shared) continue;
    const { node, index, text } = words[last];
    while (last > 0 && !words[last - 1].shared && words[last - 1].node === node) last--;
    const range = new Range();
    range.setStart(node, words[last].index);
    range.setEnd(node, index + text.length);
    range.surroundContents(document.createElement(name));
  }
}

function markDifferences(oldAnswer, newAnswer) {
  const [old, next] = [oldAnswer, newAnswer].map(wordsIn);
  const shorter = Math.min(old.length, next.length);
  // Two long answers with little in common would be marked all over, which shows nothing.
  if (match(old, next) < shorter / 3 && shorter > 20) return;
  wrap(old, "del");
  wrap(next, "ins");
  for (const answer of [oldAnswer, newAnswer]) {
    const below = (answer.querySelector("del, ins")?.offsetTop ?? 0) - answer.clientHeight;
    if (below > -40) answer.scrollTop = below + answer.clientHeight / 2;
  }
}
