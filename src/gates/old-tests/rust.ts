// Rust keeps its tests in the source files: as items, and as examples in doc comments.
import type { Block } from "./definition.ts";
import { bareCode } from "./test-code.ts";

const RUST_ITEM = /^[ \t]*((?:#\[.*\]\s*)*)(?:pub(?:\(\w+\))? +)?(?:async +)?(mod|fn|use|impl|struct|const) +(\w+)/gm;
const RUST_TEST = /#\[(cfg\((all\()?test\b|(\w+::)*(rs)?test\b)/;
const DOC_EXAMPLE =
  /^[ \t]*\/\/([/!]) *(`{3,}|~{3,})(.*)\r?\n((?:[ \t]*\/\/\1.*\r?\n)*?)[ \t]*\/\/\1 *\2[ \t]*(?:\r?\n|$)/gm;
/** Any other word after the fence, such as `ignore`, `no_run` or `text`, keeps the example from running. */
const RUNS = /^(rust|should_panic|compile_fail|test_harness|standalone_crate|edition\d+|E\d+|[\s,])*$/;
const DOCUMENTED = /^(?![ \t]*(?:\/\/|#)).*?\b(?:fn|struct|enum|trait|mod|type|macro_rules!) +(\w+)/m;

export function rustBlocks(text: string): Block[] {
  return testItems(text).flatMap((block) => (block.key ? block : docTests(block.text)));
}

function docTests(text: string): Block[] {
  const blocks: Block[] = [];
  let end = 0;
  for (const { index, 0: example, 1: mark, 3: words = "", 4: lines = "" } of text.matchAll(DOC_EXAMPLE)) {
    if (!RUNS.test(words)) continue;
    const item = mark === "/" && DOCUMENTED.exec(text.slice(index))?.[1];
    const key = `docs_of_${item || "module"}`;
    const body = lines.replace(/^[ \t]*\/\/[/!] ?(# )?/gm, "    ");
    const expected = /should_panic|compile_fail/.exec(words)?.[0] ?? "";
    const code = `#[test]\nfn ${key}() { ${expected}\n${body}}`;
    blocks.push({ text: text.slice(end, index) }, { key, text: example, code });
    end = index + example.length;
  }
  return [...blocks, { text: text.slice(end) }];
}

/** Gives a key to each item that exists only for the tests. */
function testItems(text: string): Block[] {
  const code = bareCode(".rs", text);
  const blocks: Block[] = [];
  let end = 0;
  for (const { index, 1: attributes = "", 2: kind, 3: name } of code.matchAll(RUST_ITEM)) {
    if (index < end || !(RUST_TEST.test(attributes) || /^mod tests?$/.test(`${kind} ${name}`))) continue;
    blocks.push({ text: text.slice(end, index) });
    let depth = 0;
    for (end = index + attributes.length; end < code.length; ) {
      const char = code[end++];
      depth += char === "{" ? 1 : char === "}" ? -1 : 0;
      if (depth === 0 && (char === ";" || (char === "}" && kind !== "use"))) break;
    }
    if (text[end] === "\n") end++;
    blocks.push({ key: `${kind} ${name}`, text: text.slice(index, end) });
  }
  return [...blocks, { text: text.slice(end) }];
}
