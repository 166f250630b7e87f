// Conveniences only: every page works without this.

const SCROLLING = "pre.body, .scroll";

const isTyping = () => document.activeElement.matches("input, select, textarea");

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || isTyping()) return;
  if (event.key === "/") {
    event.preventDefault();
    (document.querySelector("main input[name=q]") ?? document.querySelector("input[name=q]"))?.select();
  } else if (event.key === "j" || event.key === "k") {
    const rows = [...document.querySelectorAll("a.row")];
    rows[rows.indexOf(document.activeElement) + (event.key === "j" ? 1 : -1)]?.focus();
  }
});

// The first click of two has done it, and the second might land on the button that undoes it.
document.addEventListener("click", (event) => {
  if (event.detail > 1 && event.target.closest("form[method=post] button")) event.preventDefault();
});

// A click anywhere on an event's row opens it, unless that click selected text.
document.addEventListener("click", (event) => {
  const cell = event.target.closest(".events tbody td:not(.mono)");
  if (cell && !event.target.closest("a, time") && !String(getSelection())) cell.parentNode.querySelector("a.row").click();
});

// Back can bring a page back as it was left, with filters that were typed but are not its list's.
addEventListener("pageshow", (event) => {
  if (event.persisted) for (const form of document.querySelectorAll("form[role=search]")) form.reset();
});

const pause = (seconds) =>
  new Promise((resolve) => {
    setTimeout(resolve, 1000 * seconds);
    document.addEventListener("visibilitychange", resolve, { once: true, signal: AbortSignal.timeout(1000 * seconds) });
  });

// A page whose facts are still changing fetches itself again. It waits for a reader who is busy with
// it, unless its health has changed.
async function refresh() {
  const main = document.querySelector("main");
  if (!main.dataset.refresh) return;
  await pause(main.dataset.refresh);
  try {
    if (!document.hidden) {
      // Not location.href: fetch refuses an address that has a password in it.
      const address = location.origin + location.pathname + location.search;
      const reply = await fetch(address, { signal: AbortSignal.timeout(15000) });
      if (reply.status === 401 || reply.redirected) return location.reload(); // the session has ended
      const page = new DOMParser().parseFromString(await reply.text(), "text/html");
      const fresh = page.querySelector("main");
      for (const old of main.querySelectorAll("details[id]")) {
        page.getElementById(old.id)?.toggleAttribute("open", old.open);
      }
      const scrolled = [...main.querySelectorAll(SCROLLING)].map((part) => [part.scrollLeft, part.scrollTop]);
      const isBusy = String(getSelection()) || main.querySelector("input:focus, :active, :popover-open");
      if (!isBusy || fresh.dataset.health !== main.dataset.health) {
        main.replaceWith(document.adoptNode(fresh));
        fresh.querySelectorAll(SCROLLING).forEach((part, n) => part.scrollTo(...(scrolled[n] ?? [0, 0])));
      }
      document.getElementById("offline").hidden = true;
    }
  } catch {
    document.getElementById("offline").hidden = false;
    document.getElementById("all-is-well")?.remove();
    main.dataset.health = "unknown";
  }
  refresh();
}
refresh();
