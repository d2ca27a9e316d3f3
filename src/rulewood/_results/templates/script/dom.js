// Builds elements. Text only ever enters the page as text, never as markup.

export const byId = (id) => document.getElementById(id);

export function element(tag, attributes = {}, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") made.addEventListener(name, value);
    else if (value !== undefined) made.setAttribute(name, value);
  }
  made.append(...children.filter((child) => child !== undefined));
  return made;
}

const isNamedPlainly = (column) => column.label.toLowerCase() === column.name.toLowerCase();

/** A column's plain heading, with its technical name where that differs. */
export function headingOf(column) {
  const label = element("span", {}, column.label);
  return isNamedPlainly(column) ? [label] : [label, " ", element("code", {}, column.name)];
}

export const optionFor = (column) => new Option(column.label, column.name);

/** The second click of a double-click would act on whatever the first one moved under the pointer. */
export const onFirstClick = (act) => (event) => event.detail > 1 || act();

/** Unlike `disabled`, this lets a button keep the keyboard's focus. */
export const setAvailable = (button, available) => button.setAttribute("aria-disabled", !available);

/** Scrolls up to the element if the first rows of the table are above the window. */
export function returnTo(target) {
  if (byId("scroller").getBoundingClientRect().top < 0) target.scrollIntoView();
}
