// The filter. Each word must be a whole name, so that n1 is not n10. Nodes and the work on them find each other.

export class Filter {
  #tests;

  // A word may have * for any text, and commas between alternatives.
  constructor(text) {
    const words = text
      .toLowerCase()
      .replace(/\s*,\s*/g, ",")
      .split(/\s+/)
      .filter(Boolean);
    this.#tests = words.map((word) => {
      const patterns = word.split(",").map(testOf);
      return (terms) => patterns.some((test) => terms.some(test));
    });
  }

  passes(...names) {
    const terms = names.map((name) => name.toLowerCase());
    return this.#tests.every((test) => test(terms));
  }

  // The nodes and the work that pass. The work is the picture's, unless other is given.
  select(picture, all = [...picture.work.values()]) {
    let [nodes, work] = [picture.orderedNodes, all];
    for (const test of this.#tests) {
      const named = new Set(picture.orderedNodes.filter((node) => test(node.terms)).map((node) => node.name));
      const own = new Set(all.filter((each) => test(each.terms)));
      const used = new Set();
      for (const each of own) for (const name of each.nodeNames) used.add(name);
      nodes = nodes.filter((node) => named.has(node.name) || used.has(node.name));
      work = work.filter((each) => own.has(each) || (named.size && each.nodeNames.some((name) => named.has(name))));
    }
    return { nodes, work };
  }
}

// No regular expression is made of the word, since one with many stars could take for ever.
function testOf(word) {
  const [first, ...middle] = word.split("*");
  if (!middle.length) return (term) => term === word;
  const last = middle.pop();
  return (term) => {
    if (!term.startsWith(first)) return false;
    let from = first.length;
    for (const piece of middle) {
      const found = term.indexOf(piece, from);
      if (found < 0) return false;
      from = found + piece.length;
    }
    return term.endsWith(last) && term.length - last.length >= from;
  };
}
