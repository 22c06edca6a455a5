// Fetches the page every second, and replaces the parts that have changed.
const EVERY_MS = 1000, TIMEOUT_MS = 5000;
const lost = document.getElementById("lost");
let heardAt = new Date();

function replaceParts(page) {
  document.title = page.title;
  for (const fresh of page.querySelectorAll("[data-part]")) {
    const shown = document.getElementById(fresh.id);
    if (shown.isEqualNode(fresh)) continue;
    const { scrollLeft = 0, scrollTop = 0 } = shown.querySelector(".table") ?? {};
    shown.replaceWith(fresh);
    fresh.querySelector(".table")?.scrollTo(scrollLeft, scrollTop);
  }
}

async function refresh() {
  try {
    const response = await fetch(location.href, { signal: AbortSignal.timeout(TIMEOUT_MS) });
    if (!response.ok) throw new Error(response.statusText);
    replaceParts(new DOMParser().parseFromString(await response.text(), "text/html"));
    heardAt = new Date();
    lost.hidden = true;
  } catch {
    const state = document.getElementById("state");
    state.className = state.textContent = "unreachable";
    lost.textContent =
      `The run cannot be reached. This is how it stood at ${heardAt.toLocaleTimeString()}. Trying again.`;
    lost.hidden = false;
  }
  schedule();
}

function schedule() {
  if (!document.querySelector("[data-over]")) setTimeout(refresh, EVERY_MS);
}

schedule();
