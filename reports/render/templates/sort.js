for (const heading of document.querySelectorAll("th")) {
  heading.addEventListener("click", () => {
    const numeric = heading.classList.contains("number");
    const before = heading.getAttribute("aria-sort");
    const descending = before ? before === "ascending" : numeric;
    for (const other of heading.parentElement.children) other.removeAttribute("aria-sort");
    heading.setAttribute("aria-sort", descending ? "descending" : "ascending");
    const body = heading.closest("table").tBodies[0];
    const sign = descending ? -1 : 1;
    body.append(...[...body.rows].sort((first, second) => {
      const [a, b] = [first, second].map((row) => row.cells[heading.cellIndex]);
      if (!numeric) return sign * a.textContent.localeCompare(b.textContent, undefined, { numeric: true });
      const [x, y] = [a.dataset.value, b.dataset.value];
      // Empty cells go last either way.
      return x === undefined || y === undefined ? (x === undefined) - (y === undefined) : sign * (x - y);
    }));
  });
}
