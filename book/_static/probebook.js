// A link to a folded verdict unfolds it.
function unfold() {
  document.getElementById(location.hash.slice(1))?.closest("details")?.setAttribute("open", "");
}
addEventListener("DOMContentLoaded", unfold);
addEventListener("hashchange", unfold);

addEventListener("click", async ({ target }) => {
  if (!target.matches("button.copy")) return;
  const paragraph = target.closest(".cell_output").querySelector("blockquote");
  await navigator.clipboard.writeText(paragraph.innerText.trim());
  target.textContent = "Copied";
});

// An equation that is wider than the page shrinks to fit it.
function fitEquations() {
  for (const box of document.querySelectorAll("div.math")) {
    const formula = box.querySelector("mjx-math");
    if (!formula) continue;
    formula.style.fontSize = "";
    const share = (box.clientWidth - 8) / formula.getBoundingClientRect().width;
    if (share > 0 && share < 1) formula.style.fontSize = `${share}em`;
  }
}
addEventListener("load", () => window.MathJax?.startup?.promise.then(fitEquations));
addEventListener("resize", fitEquations);
