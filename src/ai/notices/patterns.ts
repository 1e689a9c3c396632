type Part = RegExp | string;

/** A pattern that matches any of the parts, in exactly their letter case. */
export function anyCased(...parts: Part[]): RegExp {
  return new RegExp(parts.map((part) => (typeof part === "string" ? part : part.source)).join("|"));
}

/** The same in any letter case, as are the rest. */
export function anyOf(...parts: Part[]): RegExp {
  return new RegExp(anyCased(...parts).source, "i");
}

export function atStart(...parts: Part[]): RegExp {
  return anyOf(`^(?:${anyCased(...parts).source})`);
}

/** Each list is whole words or phrases, joined by `|`. */
export function anyWord(...lists: string[]): RegExp {
  return anyOf(`\\b(?:${lists.join("|")})\\b`);
}
