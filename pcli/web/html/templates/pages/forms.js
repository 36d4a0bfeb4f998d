// Opens forms in a dialog, and sends them without leaving the page, so that what was typed stays.

async function openForm(address) {
  const answer = await fetch(address).catch(() => null);
  const form = answer && parse(await answer.text()).querySelector(".ask");
  if (!form) return location.assign(address);
  dialog.close(); // one form can lead to another, which gets the focus only as the dialog opens
  dialog.replaceChildren(form);
  restoreDraft(form);
  dialog.showModal();
}

// Until a form has acted, this tab keeps what was typed into it, except secrets.
function draftFields(form) {
  return [...form.querySelectorAll("input:not([type=hidden], [type=password]), textarea")];
}

function keepDraft(form) {
  const typed = draftFields(form).map((field) => [field.name, field.value]);
  sessionStorage.setItem(form.dataset.address, JSON.stringify(Object.fromEntries(typed)));
}

function restoreDraft(form) {
  const typed = JSON.parse(sessionStorage.getItem(form.dataset.address)) ?? {};
  for (const field of draftFields(form)) field.value = typed[field.name] ?? field.value;
}

function refusalOf(text) {
  return Object.assign(document.createElement("p"), { className: "refusal", role: "alert", textContent: `✘ ${text}` });
}

function refuse(form, refusal) {
  form.querySelector(".refusal")?.remove();
  for (const field of form.querySelectorAll("[aria-invalid]")) field.ariaInvalid = null;
  const field = refusal.dataset.field && form.querySelector(`label [name="${CSS.escape(refusal.dataset.field)}"]`);
  if (!field) return form.lastElementChild.before(refusal);
  field.closest("label").after(refusal);
  field.ariaInvalid = "true";
  field.focus();
}

async function send(form) {
  const request = { method: "POST", body: new URLSearchParams(new FormData(form)), headers: { "Pc-Script": "1" } };
  const answer = await fetch(form.action, { ...request, signal: AbortSignal.timeout(PATIENCE) }).catch(() => null);
  if (answer?.status === 204) {
    sessionStorage.removeItem(form.dataset.address);
    const next = new URL(answer.headers.get("Location"), location.href).href;
    if (next === location.href.split("#")[0]) return location.reload();
    return dialog.open ? location.assign(next) : location.replace(next); // Back must not find a used form
  }
  form.ariaBusy = null;
  if (answer?.status === 401) {
    const refusal = refusalOf("Your sign-in has ended, so nothing was done. What you typed is kept. ");
    refusal.append(Object.assign(document.createElement("a"), { href: form.dataset.address, textContent: "Sign in again" }));
    return refuse(form, refusal);
  }
  const refusal = answer && parse(await answer.text()).querySelector(".refusal");
  refuse(form, refusal ?? refusalOf("The server does not answer. Send this again later: it acts only once."));
}

document.addEventListener("submit", (event) => {
  const form = event.target;
  if (!form.matches(".ask")) return;
  event.preventDefault();
  if (form.ariaBusy) return;
  form.ariaBusy = "true";
  send(form);
});

document.addEventListener("input", ({ target }) => target.form?.matches(".ask") && keepDraft(target.form));

document.addEventListener("click", (event) => {
  const link = event.target.closest("a");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  if (link.matches("[data-form]")) {
    event.preventDefault();
    openForm(link.href);
  } else if (link.matches("dialog [data-close]")) {
    event.preventDefault();
    dialog.close();
  }
});

// A link that looks like a button takes Space, as a button does.
document.addEventListener("keydown", (event) => {
  if (event.key !== " " || !event.target.matches("a.button")) return;
  event.preventDefault();
  if (!event.repeat) event.target.click();
});

// The Back button must not bring back a form that has been sent.
addEventListener("pageshow", (event) => event.persisted && dialog.close());

main.querySelectorAll("form.ask").forEach(restoreDraft);
