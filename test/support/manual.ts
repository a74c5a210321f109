import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { PACKAGE_ROOT } from "../../src/system/installation.ts";

export interface Block {
  page: string;
  /** The nearest heading above the block. */
  heading: string;
  language: string;
  text: string;
}

/** Returns every fenced code block of the top-level Markdown files and docs/. */
export function listManualBlocks(): Block[] {
  const listMarkdownFiles = (directory: string) =>
    readdirSync(join(PACKAGE_ROOT, directory)).flatMap((name) => (name.endsWith(".md") ? join(directory, name) : []));
  return [...listMarkdownFiles("."), ...listMarkdownFiles("docs")].flatMap((page) => {
    let heading = "";
    const parts = readFileSync(join(PACKAGE_ROOT, page), "utf8").matchAll(
      /^#+ (.+?)$|^( *)```(\S*)[^\n]*\n(.*?)^ *```/gms,
    );
    return [...parts].flatMap(([, title, indent, language, text]) => {
      heading = title ?? heading;
      return title ? [] : { page, heading, language, text: text.replace(new RegExp(`^${indent}`, "gm"), "") };
    });
  });
}

/** Returns the text of one block. test/unit/manual.test.ts counts a call with three literals as the block's test. */
export function readCodeBlock(page: string, heading: string, language: string): string {
  const found = listManualBlocks().filter(
    (block) => block.page === page && block.heading === heading && block.language === language,
  );
  assert.equal(found.length, 1, `${page} must have one ${language} block under "${heading}".`);
  return found[0].text;
}
