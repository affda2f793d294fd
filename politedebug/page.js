"use strict";
// The server renders everything. This only swaps in a fresh report, which leaves the form and its focus alone.
const element = (id) => document.getElementById(id);
const filter = element("filter");
const period = 2000;
let timer, request;

function schedule(delay) {
  clearTimeout(timer);
  timer = setTimeout(tick, delay);
}

function tick() {
  const selection = getSelection();
  const copying = !selection.isCollapsed && element("report").contains(selection.anchorNode);
  if (element("live").checked && !document.hidden && !copying) refresh();
  else schedule(period);
}

function address() {
  const url = new URL(location.origin + location.pathname + location.search); // fetch refuses userinfo
  if (filter.value) url.searchParams.set("q", filter.value);
  else url.searchParams.delete("q");
  return url;
}

async function refresh() {
  clearTimeout(timer);
  request?.abort(); // a late answer must not replace that to a newer filter
  const { signal } = (request = new AbortController());
  const url = address(), start = performance.now();
  try {
    const response = await fetch(url, { signal: AbortSignal.any([signal, AbortSignal.timeout(30000)]) });
    if (!response.ok) throw new Error("status " + response.status);
    const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
    if (!fresh.getElementById("report")) throw new Error("another page answered");
    element("report").replaceWith(fresh.getElementById("report"));
    element("json").search = fresh.getElementById("json").search;
    element("problem").textContent = "";
    if (url.search !== location.search) history.replaceState(null, "", url.search || "?");
  } catch (error) {
    if (signal.aborted) return;
    element("problem").textContent = `Cannot refresh (${error.message}): these figures are old.`;
  }
  // Asking less often when answers are slow keeps the page a small part of the program's load.
  schedule(Math.min(Math.max(period, 10 * (performance.now() - start)), 30000));
}

filter.addEventListener("input", () => {
  request?.abort();
  clearTimeout(timer);
  timer = setTimeout(refresh, 200);
});
filter.form.addEventListener("submit", (event) => {
  event.preventDefault();
  refresh();
});
schedule(period);
