"use strict";

const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const folded = (text) => text.normalize("NFC").trim().toLowerCase();
const compareText = new Intl.Collator(undefined, { numeric: true }).compare;

const body = document.querySelector("tbody");
const itemBox = document.getElementById("item");
const sideBox = document.getElementById("side");
const rows = [...body.rows].map((element) => ({
  element,
  sides: all("td.items", element).map((cell) => all(".item", cell).map((item) => item.textContent)),
}));
const items = [...new Set(rows.flatMap((row) => row.sides.flat()))].sort(compareText);
document.getElementById("items").append(...items.map((item) => new Option(item)));

const choices = all("select[data-column]").map((box) => {
  const valueOf = (row) => row.element.cells[box.dataset.column].textContent;
  const values = [...new Set(rows.map(valueOf))].sort(compareText);
  box.append(...values.map((value) => new Option(value || "(none)", value)));
  return (row) => box.selectedIndex === 0 || valueOf(row) === box.value;
});

// Typed text finds every item that contains it; an item that was clicked or picked finds only itself.
function filter(exact) {
  const typed = folded(itemBox.value);
  const wanted = new Set(exact ? [itemBox.value] : items.filter((item) => folded(item).includes(typed)));
  let shown = 0;
  for (const row of rows) {
    const held = sideBox?.value ? row.sides[sideBox.value] : row.sides.flat();
    const keep = (!typed || held.some((item) => wanted.has(item))) && choices.every((test) => test(row));
    row.element.hidden = !keep;
    row.dot?.classList.toggle("out", !keep);
    shown += keep;
  }
  const [part, whole] = [shown, rows.length].map((count) => count.toLocaleString("en"));
  document.getElementById("status").textContent = `${part} of ${whole} rows`;
}

function sortBy(heading) {
  const numeric = heading.classList.contains("number");
  const before = heading.getAttribute("aria-sort");
  const descending = before ? before === "ascending" : numeric;
  all("th").forEach((other) => other.removeAttribute("aria-sort"));
  heading.setAttribute("aria-sort", descending ? "descending" : "ascending");
  const sign = descending ? -1 : 1;
  const keyed = rows.map(({ element }) => {
    const cell = element.cells[heading.cellIndex];
    return [numeric ? parseFloat(cell.dataset.value.replace("inf", "Infinity")) : cell.textContent, element];
  });
  const compareNumbers = (a, b) => isNaN(a) - isNaN(b) || sign * ((a > b) - (a < b));
  keyed.sort(([a], [b]) => (numeric ? compareNumbers(a, b) : sign * compareText(a, b)));
  body.replaceChildren(...keyed.map(([, element]) => element));
}

for (const dot of all("circle")) {
  const row = rows[dot.dataset.row];
  const title = document.createElementNS(dot.namespaceURI, "title");
  title.textContent = row.sides.map((side) => side.join(", ")).join(" ⇒ ");
  row.dot = dot;
  dot.append(title);
  dot.addEventListener("click", () => {
    rows.forEach((other) => other.element.classList.toggle("chosen", other === row));
    row.element.scrollIntoView({ block: "center" });
  });
}

let exact = false;
itemBox.addEventListener("input", (event) => filter((exact = event.inputType === "insertReplacementText")));
all("select").forEach((box) => box.addEventListener("change", () => filter(exact)));
all("th").forEach((heading) => heading.addEventListener("click", () => sortBy(heading)));
document.addEventListener("click", ({ target }) => {
  if (!target.classList.contains("item")) return;
  itemBox.value = target.textContent;
  filter((exact = true));
});
filter(exact);
