// Conveniences only: every page works without this.

const isTyping = () => document.activeElement.matches("input, select, textarea");

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || isTyping()) return;
  if (event.key === "/") {
    event.preventDefault();
    document.querySelector("input[name=q]").select();
  } else if (event.key === "j" || event.key === "k") {
    const rows = [...document.querySelectorAll("a.row")];
    rows[rows.indexOf(document.activeElement) + (event.key === "j" ? 1 : -1)]?.focus();
  }
});

// A page whose facts are still changing fetches itself again, unless that would disturb the reader.
async function refresh() {
  const main = document.querySelector("main");
  if (!main.dataset.refresh) return;
  await new Promise((resolve) => setTimeout(resolve, 1000 * main.dataset.refresh));
  const isBusy = () =>
    document.hidden || String(getSelection()) || main.querySelector(":focus-visible, :active, :popover-open");
  try {
    if (!isBusy()) {
      // Not location.href: fetch refuses an address that has a password in it.
      const reply = await fetch(location.origin + location.pathname + location.search);
      const page = new DOMParser().parseFromString(await reply.text(), "text/html");
      const fresh = page.querySelector("main");
      for (const old of main.querySelectorAll("details[id]")) {
        page.getElementById(old.id)?.toggleAttribute("open", old.open);
      }
      const scrolled = main.querySelector("pre.body")?.scrollTop;
      if (!isBusy()) main.replaceWith(document.adoptNode(fresh));
      fresh.querySelector("pre.body")?.scrollTo(0, scrolled);
      document.getElementById("offline").hidden = true;
    }
  } catch {
    document.getElementById("offline").hidden = false;
  }
  refresh();
}
refresh();
