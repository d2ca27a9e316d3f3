// Finds items by id or label: exactly for a filter, loosely for suggestions.

const PLAIN_LETTERS = { ß: "ss", æ: "ae", œ: "oe", ø: "o", ł: "l", đ: "d", ı: "i" };

const folded = (text) =>
  text
    .toLowerCase()
    .normalize("NFKD")
    .replace(/\p{M}/gu, "")
    .replace(/[ßæœøłđı]/g, (letter) => PLAIN_LETTERS[letter]);

const tidied = (name) => name.normalize("NFC").trim();

export class Items {
  #folded;
  #ranks;

  constructor({ ids, labels = ids, names = labels, spelledIds = ids, spelledLabels = labels }) {
    Object.assign(this, { ids, labels, names, spelledIds, spelledLabels });
  }

  /** The item with that id, or else all with that label. */
  named(name) {
    const wanted = tidied(name);
    // An address turns a + that was typed as such into a space.
    for (const read of [tidied, (text) => tidied(text.replaceAll("+", " "))]) {
      for (const texts of new Set([this.ids, this.labels, this.names])) {
        const codes = [...texts.keys()].filter((code) => read(texts[code]) === wanted);
        if (codes.length) return codes;
      }
    }
    return [];
  }

  isCalled(code, typed) {
    return [this.names[code], this.ids[code]].some((text) => folded(text) === folded(typed).trim());
  }

  /** The items that hold every typed word, whatever the case and accents: the closest, then the most used. */
  resembling(typed, uses) {
    this.#folded ??= this.ids.map((id, code) => [folded(this.names[code]), folded(id)]);
    const wanted = folded(typed).trim();
    const words = wanted.split(/\s+/);
    const distance = (text) => (text === wanted ? 0 : text.startsWith(wanted) ? 1 : 2);
    const found = [];
    this.#folded.forEach((texts, code) => {
      if (!words.every((word) => texts.some((text) => text.includes(word)))) return;
      const isExact = this.names[code] === typed.trim() || this.ids[code] === typed.trim();
      found.push({ code, distance: isExact ? -1 : Math.min(...texts.map(distance)) });
    });
    found.sort((a, b) => a.distance - b.distance || (uses ? uses[b.code] - uses[a.code] : 0));
    return found.map(({ code }) => code);
  }

  /** Each item's place in a sort: by name, with 2 before 10. */
  get ranks() {
    if (!this.#ranks) {
      const codes = [...this.ids.keys()];
      const { compare } = new Intl.Collator("en", { numeric: true });
      codes.sort((a, b) => compare(this.names[a], this.names[b]));
      this.#ranks = new Uint32Array(codes.length);
      for (const [rank, code] of codes.entries()) this.#ranks[code] = rank;
    }
    return this.#ranks;
  }
}
