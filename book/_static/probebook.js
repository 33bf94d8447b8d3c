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
