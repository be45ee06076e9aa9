const collator = new Intl.Collator("en", { numeric: true }); // so that 64x64 precedes 128x64

function compare(a, b, sign) {
  // A missing value goes last in either direction.
  const missing = (a.textContent === "-") - (b.textContent === "-");
  if (missing) return missing;
  if (a.dataset.number && b.dataset.number) return sign * (a.dataset.number - b.dataset.number);
  return sign * collator.compare(a.textContent, b.textContent);
}

for (const table of document.querySelectorAll("table.sortable")) {
  const headers = table.querySelectorAll("th");
  const ranked = [...table.tBodies[0].rows]; // ties keep this order
  headers.forEach((header, column) => {
    header.addEventListener("click", () => {
      const sign = header.getAttribute("aria-sort") === "ascending" ? -1 : 1;
      headers.forEach((other) => other.removeAttribute("aria-sort"));
      header.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
      const sorted = [...ranked].sort((a, b) => compare(a.cells[column], b.cells[column], sign));
      table.tBodies[0].append(...sorted);
    });
  });
}
