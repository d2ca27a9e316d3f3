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

/** A column's plain heading, with its technical name where that differs. */
export function headingOf(column) {
  const label = element("span", {}, column.label);
  return column.label === column.name ? [label] : [label, " ", element("code", {}, column.name)];
}

export const optionFor = (column) =>
  new Option(column.label === column.name ? column.name : `${column.label} (${column.name})`, column.name);

/** Unlike `disabled`, this lets a button keep the keyboard's focus. */
export const setAvailable = (button, available) => button.setAttribute("aria-disabled", !available);

/** Scrolls up to the element if its top is above the window. */
export function returnTo(target) {
  if (target.getBoundingClientRect().top < 0) target.scrollIntoView();
}
