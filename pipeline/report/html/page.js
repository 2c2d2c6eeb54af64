const table = document.getElementById("cases");
const filter = document.getElementById("filter");
const chips = [...document.querySelectorAll(".chip")];
const headers = [...table.tHead.rows[0].cells];
const cases = [...table.tBodies];
const collator = new Intl.Collator("en", { numeric: true });

function applyFilter() {
  const statuses = chips.filter((chip) => chip.ariaPressed === "true").map((chip) => chip.dataset.status);
  const words = filter.value.toLowerCase().split(/\s+/);
  for (const body of cases) {
    const text = body.dataset.words.toLowerCase();
    const hasStatus = !statuses.length || statuses.includes(body.dataset.status);
    body.hidden = !(hasStatus && words.every((word) => text.includes(word)));
  }
  document.getElementById("nothing").hidden = cases.some((body) => !body.hidden);
}

function sortBy(header) {
  const direction = header.ariaSort === "ascending" ? -1 : 1;
  for (const other of headers) other.ariaSort = null;
  header.ariaSort = direction > 0 ? "ascending" : "descending";
  const keyed = cases.map((body) => {
    const cell = body.rows[0].cells[header.cellIndex];
    return { body, text: cell.textContent, number: Number(cell.dataset.key) };
  });
  keyed.sort((a, b) => {
    // Empty cells go last, either way.
    if (!a.text || !b.text) return !a.text - !b.text;
    return direction * (Number.isNaN(a.number) ? collator.compare(a.text, b.text) : a.number - b.number);
  });
  table.append(...keyed.map(({ body }) => body));
}

filter.addEventListener("input", applyFilter);
for (const chip of chips) {
  chip.addEventListener("click", () => {
    chip.ariaPressed = String(chip.ariaPressed !== "true");
    applyFilter();
  });
}
for (const header of headers) header.addEventListener("click", () => sortBy(header));
table.addEventListener("click", (event) => {
  const row = event.target.closest(".case");
  if (!row) return;
  const details = row.nextElementSibling;
  details.hidden = !details.hidden;
  row.querySelector(".id").ariaExpanded = String(!details.hidden);
});
applyFilter();
