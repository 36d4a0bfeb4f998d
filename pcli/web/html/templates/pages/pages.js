// Keeps a page live. Every page also works without this script.
"use strict";

const PAUSE = 1000; // ms to the next look, unless the server names the time
const LEAST_PAUSE = 100;
const PATIENCE = 15000; // ms for an answer
const main = document.querySelector("main");
const dialog = document.querySelector("dialog");
const stale = document.querySelector("#stale");
let shownTag = '"none"';
let shownSince = new Date();

function parse(html) {
  const template = document.createElement("template");
  template.innerHTML = html;
  return template.content;
}

// What makes two nodes the same one. A link that leads elsewhere is another, so it never inherits the focus.
function identity(node) {
  return `${node.nodeName} ${node.id || node.getAttribute?.("href") || ""}`;
}

// Changes only what differs, so that the focus, a selection and each scroll position stay.
function update(old, fresh) {
  if (old.nodeType === Node.TEXT_NODE) {
    if (fresh.data.startsWith(old.data)) old.appendData(fresh.data.slice(old.length));
    else old.data = fresh.data;
    return;
  }
  for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  updateChildren(old, fresh);
}

function updateChildren(old, fresh) {
  const unused = new Map();
  for (const node of [...old.childNodes].reverse()) {
    const key = identity(node);
    if (!unused.has(key)) unused.set(key, []);
    unused.get(key).push(node);
  }
  const wanted = [...fresh.childNodes].map((node) => {
    const kept = unused.get(identity(node))?.pop();
    if (kept && !kept.isEqualNode(node)) update(kept, node);
    return kept ?? node;
  });
  for (const nodes of unused.values()) nodes.forEach((node) => node.remove());
  let next = old.firstChild;
  for (const node of wanted) {
    // A node that is moved loses the focus, so there the others make way. They come back in their turn.
    while (next && node !== next && node.parentNode === old && node.contains(document.activeElement)) {
      next = next.nextSibling;
      next.previousSibling.remove();
    }
    if (node === next) next = next.nextSibling;
    else old.insertBefore(node, next);
  }
}

// The output follows its end, until the reader scrolls up. Then it stands still, with its heading.
let outputTop = 0;

function show(html) {
  const fresh = parse(html);
  const reading = main.querySelector("#output.reading");
  if (reading) fresh.querySelector("#output")?.replaceWith(reading.cloneNode(true));
  updateChildren(main, fresh);
  followOutput();
  return !reading;
}

function followOutput() {
  const output = main.querySelector("#output:not(.reading) .output");
  if (!output) return;
  output.scrollTop = output.scrollHeight;
  outputTop = output.scrollTop;
}

function noteScroll({ target: output }) {
  if (!output.matches?.(".output")) return;
  const isAtEnd = output.scrollHeight - output.scrollTop - output.clientHeight < 4;
  if (isAtEnd || output.scrollTop < outputTop) output.closest("#output").classList.toggle("reading", !isAtEnd);
  outputTop = output.scrollTop;
}

// Gives the time of the next look: when the server will have a newer rendering.
async function look() {
  const answer = await fetch(location.href, {
    headers: { "If-None-Match": shownTag },
    signal: AbortSignal.timeout(PATIENCE),
  });
  const next = performance.now() + Number(answer.headers.get("Pc-Pause") ?? PAUSE);
  if (answer.status === 401) {
    if (dialog.open) throw new Error("Your sign-in has ended.");
    location.reload(); // to the sign-in form
  } else if (answer.status === 200) {
    shownTag = show(await answer.text()) ? answer.headers.get("ETag") : '"none"';
    document.title = `${decodeURIComponent(answer.headers.get("Pc-Title"))} · ${document.body.dataset.project}`;
  } else if (answer.status !== 304) {
    throw new Error(parse(await answer.text()).querySelector(".refusal")?.textContent ?? answer.statusText);
  }
  return next;
}

async function stayLive() {
  let next = performance.now() + PAUSE;
  if (!document.hidden) {
    try {
      next = await look();
      shownSince = new Date();
      stale.hidden = true;
    } catch (error) {
      const cause = error.name === "Error" ? error.message : "The server does not answer.";
      const time = shownSince.toLocaleTimeString("en-GB", { timeStyle: "long" }); // 24 hours, like the page
      const text = `This page is as it was at ${time}. ${cause}`;
      if (stale.textContent !== text) stale.textContent = text;
      stale.hidden = false;
    }
  }
  setTimeout(stayLive, Math.max(next - performance.now(), LEAST_PAUSE));
}

addEventListener("scroll", noteScroll, true);
addEventListener("resize", followOutput);
main.addEventListener("click", (event) => {
  if (!event.target.matches(".follow button")) return;
  main.querySelector("#output").classList.remove("reading");
  main.querySelector(".output").focus();
  followOutput();
});

followOutput();
// A grid that is too wide opens at its newest column.
for (const grid of main.querySelectorAll(".scrolled, .summary .grid")) {
  const newest = [...grid.querySelectorAll(".run-time, .date")].at(-1);
  if (newest) grid.scrollLeft = newest.getBoundingClientRect().right - grid.getBoundingClientRect().right + 60;
}
if ("live" in main.dataset) setTimeout(stayLive, PAUSE);
