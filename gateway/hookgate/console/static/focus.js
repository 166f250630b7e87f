// Pages redraw parts of themselves. This hands the focus on to the element that took the place of its holder.

{
  const FOCUSABLE = "a, button, input, select, summary, [tabindex]";
  const signature = (element) => {
    const owner = element.closest("[id], [data-job-id]");
    const target = element.getAttribute("href") ?? element.form?.getAttribute("action");
    return [element.tagName, target, element.getAttribute("popovertarget"), owner?.id, owner?.dataset.jobId].join();
  };
  const alike = (wanted) => [...document.querySelectorAll(FOCUSABLE)].filter((other) => signature(other) === wanted);
  let held;

  document.addEventListener("focusin", ({ target }) => {
    const wanted = signature(target);
    held = { target, wanted, position: alike(wanted).indexOf(target) };
  });
  document.addEventListener("pointerdown", () => (held = undefined));
  new MutationObserver(() => {
    if (held && !held.target.isConnected && document.activeElement === document.body) {
      alike(held.wanted)[held.position]?.focus({ preventScroll: true });
    }
  }).observe(document.body, { childList: true, subtree: true });
}
