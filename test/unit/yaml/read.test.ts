import assert from "node:assert/strict";
import { test } from "node:test";
import { MAX_DEPTH } from "../../../src/util/json.ts";
import { ProviderError } from "../../../src/util/provider-error.ts";
import { MAX_TEXT_LENGTH, parseDocuments, parseYaml } from "../../../src/yaml/read.ts";

const parse = (text: string) => parseYaml(text, "app.yaml");

function getErrorMessage(text: string): string {
  try {
    parse(text);
  } catch (error) {
    assert.ok(error instanceof ProviderError, String(error));
    assert.ok(error.hint);
    return error.message;
  }
  return assert.fail("Expected a parse error.");
}

/** Runs `action` and asserts that it uses less than 3 s of CPU time. Wall-clock time depends on the machine's load. */
function assertCpuTimeLimit<T>(action: () => T): T {
  const before = process.cpuUsage();
  const result = action();
  const { user, system } = process.cpuUsage(before);
  assert.ok(user + system < 3e6, `CPU time: ${(user + system) / 1e6} s`);
  return result;
}

test("empty documents are omitted, and each other document has its line number", () => {
  const text = "---\n# only a note\n---\n\n# note\na: 1\n--- # note\n---\nnull\n---#note\nb: 2\n...\n---";
  assert.deepEqual(parseDocuments(text, "app.yaml"), [
    { value: { a: 1 }, line: 6 },
    { value: { b: 2 }, line: 11 },
  ]);
  assert.deepEqual(parse(""), []);
});

test("byte order marks, line endings and a missing final line break do not affect the result", () => {
  const normalized = "a: |\n  one\n  two\n---\nb: |\n  three\n";
  const expected = [{ a: "one\ntwo\n" }, { b: "three\n" }];
  for (const text of [
    normalized,
    normalized.trimEnd(),
    normalized.replaceAll("\n", "\r"),
    `\uFEFF${normalized.replaceAll("\n", "\r\n")}`,
    `\uFEFF${normalized.replace("---\n", "\uFEFF---\n")}`,
    normalized.replace("---\n", "---\n\uFEFF"),
    `%YAML 1.1\n---\n${normalized}`,
  ]) {
    assert.deepEqual(parse(text), expected, JSON.stringify(text));
  }
});

test("JSON is parsed as a stream, between separators, and with YAML extensions", () => {
  const expected = [{ a: '}"{' }, { b: "\u{1f600}/" }];
  const [first, second] = ['{\n\t"a": "}\\"{"\n}', '{"b": "\\ud83d\\ude00\\/"}'];
  for (const separator of ["", "\n", "\n---\n"]) assert.deepEqual(parse(first + separator + second), expected);
  assert.deepEqual(parse('{"a": yes, # note\n "b": [1,],}'), [{ a: true, b: [1] }]);
});

test("an alias produces a copy, and a __proto__ key does not change the prototype", () => {
  const [{ a, b }] = parse("a: &a {__proto__: {x: 1}}\nb: *a");
  assert.notEqual(a, b);
  assert.deepEqual(Object.keys(b), ["__proto__"]);
  assert.equal(b.x, undefined);
});

for (const [name, text, expected] of [
  ["indentation", "a: 1\n---\nb:\n  c: hunter2\n d: 1", /line 5: bad indentation/],
  ["a tab", "a:\n\tb: hunter2", /line 2: a tab/],
  ["an open quote", 'a: "hunter2\nb: 1\nc: 2', /line 1: a quote or bracket/],
  ["an open bracket", "a: [hunter2,\nb: 1\nc: 2", /line 1: a quote or bracket/],
  ["a colon in a value", "a: 1\nb: hunter2: x", /line 2: .*quote any value/s],
  ["a value that starts with *", "a: 1\nb: *hunter2", /line 2: an alias/],
  ["an alias from another document", "a: &hunter2 1\n---\nb: *hunter2", /line 3: an alias/],
  ["an alias inside its anchor", "a: &hunter2 [*hunter2]", /line 1: an alias/],
  ["a value that starts with !", "a: !hunter2^", /line 1: tag/],
  ["a value with two !", "a: !hunter2!x", /line 1: undeclared tag/],
  ["a wrong tag", "a: !!int hunter2", /line 1: a value does not match/],
  ["a template", "a: 1\nb: {{ hunter2 }}", /line 2: .*template/s],
  ["a null key", "~: hunter2", /line 1: a key is empty or null/],
  ["infinity", "a: .inf", /line 1: .*infinite/],
  ["a merge of a string", "<<: hunter2", /line 1: << merges/],
  ["text after a separator", "a: 1\n---hunter2: 1", /line 2: text follows ---/],
  ["a conflict marker", "a: 1\n<<<<<<< hunter2\nb: 1\n=======", /line 2: a merge conflict/],
  ["a Markdown fence", "```yaml\na: hunter2\n```", /line 1: a Markdown fence/],
  ["a comment in JSON", '// hunter2\n{"a": 1}', /line 1: a comment/],
  ["a no-break space", "a: 1\nb:\u00a0hunter2\nc: 1", /line 2: a no-break space/],
  ["a template's line", "a: 1\n{{- if hunter2 }}\nb: 1", /line 2: .*template/],
  ["UTF-16 read as UTF-8", "a\0:\0 \0", /line 1: .*UTF-8/s],
]) {
  test(`${name} is rejected with its line number, without quoting the input`, () => {
    const message = getErrorMessage(text);
    assert.match(message, /^app\.yaml, line /);
    assert.match(message, expected);
    assert.doesNotMatch(message, /hunter2/);
  });
}

test("exponential alias expansion is rejected in lists, merges, long strings and across documents", () => {
  const createAliasLevels = (count: number, level: (below: string) => string, base = "{a: 1}") =>
    [`l0: &l0 ${base}`, ...Array.from({ length: count }, (_, i) => `l${i + 1}: &l${i + 1} ${level(`*l${i}`)}`)].join(
      "\n",
    );
  const repeatTenTimes = (alias: string) => `[${Array(10).fill(alias)}]`;
  for (const text of [
    createAliasLevels(30, repeatTenTimes),
    createAliasLevels(30, (alias) => `{<<: ${repeatTenTimes(alias)}}`),
    createAliasLevels(3, repeatTenTimes, "x".repeat(100_000)),
    Array(50).fill(createAliasLevels(5, repeatTenTimes)).join("\n---\n"),
  ]) {
    assert.match(
      assertCpuTimeLimit(() => getErrorMessage(text)),
      /aliases expand to more than/,
    );
  }
  assert.equal(parse(createAliasLevels(3, repeatTenTimes))[0].l3.flat(2).length, 1000);
});

test("the depth limit is the same for flow style, block style, JSON and aliases", () => {
  const generators = [
    (depth: number) => `${"[".repeat(depth)}1${"]".repeat(depth)}`,
    (depth: number) => `${"- ".repeat(depth)}1`,
    (depth: number) => `${'{"a":'.repeat(depth)}1${"}".repeat(depth)}`,
    (depth: number) =>
      `a: &a ${"[".repeat(100)}1${"]".repeat(100)}\nb: ${"[".repeat(depth - 101)}*a${"]".repeat(depth - 101)}`,
  ];
  for (const generateNested of generators) {
    assert.equal(parse(generateNested(MAX_DEPTH)).length, 1);
    for (const depth of [MAX_DEPTH + 1, 10_000])
      assert.match(
        assertCpuTimeLimit(() => getErrorMessage(generateNested(depth))),
        /200 levels deep/,
      );
  }
});

test("input beyond the length limit is rejected before it is parsed", () => {
  assert.match(
    assertCpuTimeLimit(() => getErrorMessage("#".repeat(MAX_TEXT_LENGTH + 1))),
    /app.yaml is larger than 64 MiB/,
  );
});

test("long scalars and indicator sequences near an unindented bracket are parsed in linear time", () => {
  assert.equal(assertCpuTimeLimit(() => parse(`a: [\n${"b ".repeat(5_000_000)}\n]`))[0].a.length, 1);
  assert.match(
    assertCpuTimeLimit(() => getErrorMessage(`a: [\n]\n${"!".repeat(1000)} \n`)),
    /line 3/,
  );
});

test("many unindented brackets are parsed in linear time", () => {
  const text = Array.from({ length: 5000 }, (_, i) => `key${i}: [\n  "value"\n]\n`).join("");
  assert.equal(Object.keys(assertCpuTimeLimit(() => parse(text))[0]).length, 5000);
});
