// Compares the parser and the writer with kubectl. Each test sends all its samples through one kubectl process.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { devNull } from "node:os";
import { test } from "node:test";
import * as fc from "fast-check";
import { resolveTool } from "../../../sandbox/toolchain.ts";
import { kubectl } from "../../../sandbox/tools.ts";
import { parseYaml } from "../../../src/yaml/read.ts";
import { writeYaml } from "../../../src/yaml/write.ts";

const seed = Number(process.env.EVENKEEL_SEED ?? 1);
const BASE_OBJECT = { apiVersion: "example.com/v1", kind: "Sample", metadata: { name: "sample", annotations: {} } };

async function convertWithKubectl(input: string, format: "json" | "yaml"): Promise<string> {
  const args = ["annotate", "--local", "--filename=-", "absent-", `--output=${format}`, `--kubeconfig=${devNull}`];
  return execFileSync(await resolveTool(kubectl), args, { input, encoding: "utf8", maxBuffer: 2 ** 28 });
}

async function parseWithKubectl(documents: string[]) {
  const output = await convertWithKubectl(documents.join("---\n"), "json");
  const specs = output.split(/(?<=\n\}\n)/).map((text) => JSON.parse(text).spec);
  assert.equal(specs.length, documents.length);
  return specs;
}

const createStringArbitrary = (fragments: string[], maxLength: number) =>
  fc.array(fc.constantFrom(...fragments), { maxLength, size: "max" }).map((parts) => parts.join(""));
const withoutNegativeZero = (value: unknown) => JSON.parse(JSON.stringify(value));

const KEYWORDS = "y Y n yes No ON off oN true True tRUE null Null ~ = 0o17 1_000 1e3 12:30:45 0X1F 0b-1 1e999".split(
  " ",
);
const DATES = ["2001-12-14", "2001-2-30", "2000-2-29", "2001-12-14T21:59:43.1Z", "2001-12-14t1:2:3-05:00"].concat([
  "2001-12-14 21:59:43",
  "2001-12-14 24:00:00",
  "2001-12-14T21:59:43",
  "9223372036854775808",
  "0xFFFFFFFFFFFFFFFFF",
]);
const numberLike = createStringArbitrary([..."0011789__..+-eExXob:f"], 6);
const scalarLike = fc.oneof(numberLike, fc.constantFrom(...KEYWORDS, ...DATES));
const SPECIAL_FRAGMENTS = [
  ..."  \n:#-?'\"\\,[]{}&*!|>%@`\t\réß世\u{1f600}\xa0\0\x1b",
  "---",
  "...",
  "word",
  "a longer phrase ",
];
const text = fc.oneof(
  scalarLike,
  createStringArbitrary(SPECIAL_FRAGMENTS, 5),
  createStringArbitrary(["word ", "sentence", " ", "é", "'", ": "], 60),
  createStringArbitrary(["word ", "line\n", "\n", " indented", "end"], 12),
  createStringArbitrary([...SPECIAL_FRAGMENTS, "some more words "], 70),
);
const key = fc.oneof(text, createStringArbitrary([..."aZ_-é", "0", "9", "10"], 3));
const number = fc.oneof(
  fc.integer(),
  fc.double({ noNaN: true, noDefaultInfinity: true }),
  fc.integer().map((n) => n / 8),
);
const createValueArbitrary = (strings: fc.Arbitrary<string>, keys: fc.Arbitrary<string>) =>
  fc.letrec((tie) => ({
    value: fc.oneof(
      { maxDepth: 4 },
      strings,
      fc.oneof(number, fc.boolean(), fc.constant(null)),
      fc.array(tie("value"), { maxLength: 3 }),
      fc.dictionary(keys, tie("value"), { maxKeys: 4 }),
    ),
  })).value;
const generateSamples = async (arbitrary: fc.Arbitrary<unknown>) =>
  withoutNegativeZero(await fc.sample(arbitrary, { seed, numRuns: 1500 }));

test("writeYaml produces the same bytes as kubectl", async () => {
  const objects = (await generateSamples(createValueArbitrary(text, key))).map((spec) => ({ ...BASE_OBJECT, spec }));
  const output = await convertWithKubectl(objects.map((object) => JSON.stringify(object)).join("\n"), "yaml");
  const documents = output.split(/(?<=\n)---\n/);
  assert.equal(documents.length, objects.length);
  for (const [index, object] of objects.entries()) assert.equal(writeYaml(object), documents[index]);
});

test("the output of writeYaml round-trips through kubectl and parseYaml", async () => {
  // For these strings, kubectl's own writer fails or changes the value.
  const extendedString = fc.oneof(
    text,
    fc.constant("<<"),
    createStringArbitrary([..."a \n\x7f\x85\u2028\u2029\ufeff\uffff"], 4),
  );
  const edgeCases = [...KEYWORDS, ...DATES, "<<", " edge ", "a\r\nb\r\n", "k".repeat(2000)];
  const specs = [
    Object.fromEntries(edgeCases.map((word) => [word, word])),
    ...(await generateSamples(createValueArbitrary(extendedString, extendedString))),
  ];
  const documents = specs.map((spec) => writeYaml({ ...BASE_OBJECT, spec }));
  const expected = await parseWithKubectl(documents);
  for (const [index, spec] of specs.entries()) {
    assert.deepEqual(expected[index], spec, documents[index]);
    assert.deepEqual(parseYaml(documents[index], "sample"), [{ ...BASE_OBJECT, spec }], documents[index]);
  }
});

async function assertParsedLikeKubectl(specs: string[]) {
  const documents = specs.map((spec) => `${writeYaml(BASE_OBJECT)}spec:\n${spec}\n`);
  const expected = await parseWithKubectl(documents);
  for (const [index, document] of documents.entries()) {
    assert.deepEqual(
      withoutNegativeZero(parseYaml(document, "sample")[0].spec),
      withoutNegativeZero(expected[index]),
      document,
    );
  }
}

test("unquoted values and keys are parsed as kubectl parses them", async () => {
  const isPlain = (word: string) => !/^-?$|:$/.test(word);
  const words: string[] = await fc.sample(scalarLike.filter(isPlain), { seed, numRuns: 4000 });
  const isKey = (word: string) => !/^(~|null|9223372036854775808)$/i.test(word);
  await assertParsedLikeKubectl([
    ...words.map((word) => `  - ${word}`),
    ...words.filter(isKey).map((word) => `  ${word}: 1`),
  ]);
});

test("block scalars are parsed as kubectl parses them", async () => {
  const header = fc.constantFrom("|", ">", "|-", ">-", "|+", ">+", "|2", ">2-", "| # note");
  const line = fc.constantFrom(
    "    text",
    "    more text  ",
    "      deeper",
    "",
    "    ",
    "      ",
    "    \ttab",
    "    # no note",
  );
  const block = fc.tuple(header, fc.array(line, { maxLength: 6 }), fc.constantFrom("", "\n  b: 1", "\n# note"));
  const specs = await fc.sample(block, { seed, numRuns: 600 });
  await assertParsedLikeKubectl(
    specs.map(([start, lines, end]) => [`  a: ${start}`, "    first", ...lines].join("\n") + end),
  );
});

test("syntax that YAML 1.2 forbids or interprets differently is parsed as kubectl parses it", () =>
  assertParsedLikeKubectl([
    '  args: [\n    "a",\n    "b"\n  ]\n  next: 1',
    '  - args: [\n"a", # note\n\n{b: 1,\nc: 2}\n]\n    next: {\n    }\n  - 1',
    "  text: 'one\ntwo\n\n  three'\n  other: \"x\\\n  y\n\"",
    '  a: "b"# note\n  c: [1]# note\n  d: |# note\n    text',
    '  a: "b\nc"# note\n  d: 1',
    "  a: [\n  it's, 'b]', \"c#\"#]\n  ]\n  b: |\n    c: [\n    'd\n  e: f\n    'g [\n  'h i':\n    - - &j [\n]\n    -\n     |\n     k: '",
    "  a: [\n\t1,\n\t2 ]",
    "  a:\t1\t# note\n  b: x\ty",
    "  base: &base {a: 1, b: 2}\n  before: {a: 0, <<: *base}\n  after: {<<: *base, a: 0}",
    "  one: &one {a: 1}\n  two: &two {a: 2, b: 2}\n  both:\n    <<: [*one, *two]\n  quoted: {'<<': *one}\n  value: <<",
    "  one: &one {a: 1}\n  two:\n    !!merge <<: *one\n    b: 2",
    "  a: &x 1\n  b: &x 2\n  c: *x\n  &k key: *k",
    "  a: 1\n  a: {b: 1}\n  a: {c: 2}\n  __proto__: {polluted: true}",
    "  - !!str 1\n  - !!int '2'\n  - !!float 3\n  - !!binary aGk=\n  - !custom 4\n  - !!bool 'yes'\n  - !!null ''\n  - ! 5",
    "  - !!set {a, b}\n  - !!timestamp 2001-12-14\n  - !custom {a: 1}",
    "  - {a:1, b: c:d, url: http://example.com/a}\n  - [a: 1, b]\n  - {a, b: }",
    "  ? long\n    key\n  : value\n  plain: one\n    two\n\n    three",
    '  a: "\\x41\\u00e9\\U0001F600\\_\\e\\ "',
    "  a: |\n\n  b: >\n  c: |+\n\n",
  ]));
