// A link to a folded verdict unfolds it.
const unfold = () => document.querySelector("details:target")?.setAttribute("open", "");
addEventListener("DOMContentLoaded", unfold);
addEventListener("hashchange", unfold);

addEventListener("click", async ({ target }) => {
  if (!target.matches("button.copy")) return;
  await navigator.clipboard.writeText(target.previousElementSibling.innerText.trim());
  target.textContent = "Copied";
});
