// The deterministic render uses a copy of the chart in which each random function is replaced by a stub that takes the
// same arguments, so that pipelines need no parsing. Back quotes keep stubs valid inside quoted YAML. A stub's output
// is a placeholder. Deployed checksums and digests depend on every byte of the placeholders.
import { isObject, type Json, type JsonObject, mapFields } from "../../util/json.ts";
import { type ChartFiles, mayBeTemplate } from "../chart.ts";

/** Represents one random letter or digit. */
export const ALPHANUMERIC_PLACEHOLDER = "_";
/** Represents one random printable character. `urlquery` escapes it, which reveals that the value is URL-encoded. */
export const PRINTABLE_PLACEHOLDER = "^";
export const PEM_PLACEHOLDER_PREFIX = "RVZFTktFRUwK";
/** The result of `now`. All its components differ, and its date is the same from Hawaii to New Zealand. */
export const STUB_TIME = "2009-11-23T10:47:58Z";
export const KEY_PLACEHOLDER: string = formatPem("RSA PRIVATE KEY", PEM_PLACEHOLDER_PREFIX);
export const UUID_PLACEHOLDER: string = "^^^^^^^^-^^^^-^^^^-^^^^-^^^^^^^^^^^^";

function formatPem(label: string, body: string): string {
  return `-----BEGIN ${label}-----\n${body}\n-----END ${label}-----\n`;
}

const buildRepeat = (character: string, count = "."): string => `{{ repeat (int (${count})) "${character}" }}`;
const buildInclude = (name: string): string => `include \`evenkeel.${name}\``;

const STRING_TEMPLATES = {
  randAlphaNum: buildRepeat(ALPHANUMERIC_PLACEHOLDER),
  randAlpha: buildRepeat(ALPHANUMERIC_PLACEHOLDER),
  randNumeric: buildRepeat(ALPHANUMERIC_PLACEHOLDER),
  randAscii: buildRepeat(PRINTABLE_PLACEHOLDER),
  shuffle: buildRepeat(PRINTABLE_PLACEHOLDER, "len ."),
  randBytes: `{{ regexReplaceAll "[^=]" (repeat (int .) "x" | b64enc) "${PRINTABLE_PLACEHOLDER}" }}`,
};
const NAMED_TEMPLATES = Object.entries({
  ...STRING_TEMPLATES,
  uuidv4: UUID_PLACEHOLDER,
  randInt: "0",
  key: KEY_PLACEHOLDER,
  // Takes the function's name and arguments, and encodes the IP addresses and DNS names in the placeholder.
  issue: [
    '{{ $names := list }}{{ if not (hasPrefix "genCA" (first .)) }}{{ $names = slice . 2 4 }}{{ end }}',
    `{{ $cert := printf \`${formatPem("CERTIFICATE", `${PEM_PLACEHOLDER_PREFIX}%s`)}\` (toJson $names | b64enc) }}`,
    `{{ dict "Cert" $cert "Key" \`${KEY_PLACEHOLDER}\` | toJson }}`,
  ].join(""),
  // Each takes the function's name, the key and the text. The placeholder encodes the key and the plaintext.
  encrypt: "{{ if last . }}$aes$<{{ index . 1 | b64enc }}:{{ last . | b64enc }}>{{ end }}",
  decrypt: [
    '{{ if hasPrefix "$aes$<" (last .) }}{{ last . | trimSuffix ">" | splitList ":" | last | b64dec }}',
    "{{ else }}{{ decryptAES (index . 1) (last .) }}{{ end }}",
  ].join(""),
}).map(([name, body]) => `{{ define "evenkeel.${name}" }}${body}{{ end }}`);

/** `name` replaces a function's name, and `suffix` is inserted after the call's last argument. */
type CallReplacement = { name: string; suffix?: string };

const CERTIFICATE_SUFFIX = ` | ${buildInclude("issue")} | fromJson `;
/** Each stub is unique, so that `withoutStubs` can revert it. */
const STUBS = new Map<string, CallReplacement>([
  ...Object.keys(STRING_TEMPLATES).map((name) => [name, { name: buildInclude(name) }] as const),
  ...["genCA", "genSignedCert", "genSelfSignedCert"]
    .flatMap((name) => [name, `${name}WithKey`])
    .map((name) => [name, { name: `list \`${name}\``, suffix: CERTIFICATE_SUFFIX }] as const),
  ["genPrivateKey", { name: `coalesce (${buildInclude("key")} 0)` }],
  ["uuidv4", { name: `(${buildInclude("uuidv4")} 0)` }],
  // Returns the exclusive upper bound.
  ["randInt", { name: `max (${buildInclude("randInt")} 0)` }],
  // These two encode the password in the placeholder.
  ["htpasswd", { name: "printf `%s:$2a$<%x>`" }],
  ["bcrypt", { name: "printf `$2a$<%x>`" }],
  ["encryptAES", { name: "list `encryptAES`", suffix: ` | ${buildInclude("encrypt")} ` }],
  // Not random, but it must accept the placeholder of a ciphertext.
  ["decryptAES", { name: "list `decryptAES`", suffix: ` | ${buildInclude("decrypt")} ` }],
  ["now", { name: `(toDate \`2006-01-02T15:04:05Z07:00\` \`${STUB_TIME}\`)` }],
]);

const NOTES_PATH = /^(charts\/[^/]+\/)*templates\/NOTES\.txt$/;
const VALUES_SCHEMA_PATH = /^(charts\/[^/]+\/)*values\.schema\.json$/;
const ACTION_START = /\{\{(-?\s*\/\*)?/g;
/** Inside an action: punctuation, a string in any quoting (`\"` as in a quoted YAML scalar), or a word. */
const TOKEN = /-?\}\}|[()|]|\\".*?\\"|"(?:\\.|[^"\\\n])*"|`[^`]*`|'(?:\\.|[^'\\\n])'|[.$]?\w+/g;

type ChartAndValues = { files: ChartFiles; values: JsonObject };

/**
 * Returns a copy of `files` and `values` with stubs, or `undefined` if they call no random function. In the copy,
 * `randInt` returns its `bound`.
 */
export function stubRandomFunctions(
  { files, values }: ChartAndValues,
  bound: "lower" | "upper" = "upper",
): ChartAndValues | undefined {
  const replaceCalls = createCallReplacer(bound === "upper" ? STUBS : new Map(STUBS).set("randInt", { name: "min" }));
  let hasStubs = false;
  const stubText = (text: string): string => {
    const stubbed = replaceCalls(text);
    hasStubs ||= stubbed !== text;
    return stubbed;
  };
  const stubValue = (value: Json): Json => {
    if (Array.isArray(value)) return value.map(stubValue);
    if (isObject(value)) return mapFields(value, stubValue);
    return typeof value === "string" ? stubText(value) : value;
  };
  const copy = { files: new Map<string, Buffer>(), values: mapFields(values, stubValue) };
  for (const [name, content] of files) {
    // A placeholder may violate a pattern that the actual value matches.
    if (VALUES_SCHEMA_PATH.test(name)) continue;
    // `tpl` can read any file, but the notes yield no object. Latin-1 preserves every byte.
    const isTemplate = mayBeTemplate(name) && !NOTES_PATH.test(name) && content.includes("{{");
    const text = isTemplate ? content.toString("latin1") : "";
    const stubbed = stubText(text);
    copy.files.set(name, stubbed === text ? content : Buffer.from(stubbed, "latin1"));
  }
  copy.files.set("templates/_evenkeel.tpl", Buffer.from(NAMED_TEMPLATES.join("")));
  return hasStubs ? copy : undefined;
}

/** Reverts the stubs in rendered `text` that Helm did not evaluate, such as the template of an alert. */
export function withoutStubs(text: string): string {
  if (!text.includes("`")) return text;
  return STUBS.entries().reduce((result, [name, stub]) => {
    const withoutSuffix = stub.suffix ? result.replaceAll(stub.suffix, "") : result;
    return withoutSuffix.replaceAll(stub.name, name);
  }, text);
}

/** Returns the arguments, as in the deterministic render, of the `encryptAES` call that gave `placeholder`. */
export function getPlaceholderCipherInputs(placeholder: string): { key: string; plaintext: string } {
  const encodedInputs = placeholder.replace(/^.*<|>$/g, "").split(":");
  const [key = "", plaintext = ""] = encodedInputs.map((input) => Buffer.from(input, "base64").toString());
  return { key, plaintext };
}

/** Returns the IP addresses and DNS names that the chart requested for the certificate `placeholder`. */
export function getPlaceholderSubjectAltNames(placeholder: string): string[] {
  const encoded = new RegExp(`${PEM_PLACEHOLDER_PREFIX}([\\w+/=]+)`).exec(placeholder)?.[1];
  return encoded ? [JSON.parse(Buffer.from(encoded, "base64").toString())].flat(2).filter(Boolean).map(String) : [];
}

/** Returns a function that applies `replacements` to the function calls of a Go template, and to no other text. */
export function createCallReplacer(replacements: ReadonlyMap<string, CallReplacement>): (template: string) => string {
  const functionNames = new RegExp(`\\b(?:${[...replacements.keys()].join("|")})\\b`);
  return (template) => {
    if (!template.includes("{{") || !functionNames.test(template)) return template;
    let result = "";
    let copiedLength = 0;
    // The suffix of the current command, for the action and for each open parenthesis.
    const pendingSuffixes = [""];
    for (const { 0: token, index } of tokenizeActions(template)) {
      const replacement = replacements.get(token);
      let text = replacement?.name ?? token;
      if (replacement?.suffix) pendingSuffixes.splice(-1, 1, replacement.suffix);
      if (token === "(") pendingSuffixes.push("");
      if (token === ")" || token === "|" || token.endsWith("}}")) {
        text = (pendingSuffixes.pop() ?? "") + token;
        if (token !== ")") pendingSuffixes.push("");
      }
      if (text === token) continue;
      result += template.slice(copiedLength, index) + text;
      copiedLength = index + token.length;
    }
    return result + template.slice(copiedLength);
  };
}

function* tokenizeActions(template: string): Generator<RegExpExecArray> {
  let offset = 0;
  const readNext = (pattern: RegExp): RegExpExecArray | null => {
    pattern.lastIndex = offset;
    const match = pattern.exec(template);
    offset = match ? pattern.lastIndex : template.length;
    return match;
  };
  for (let action = readNext(ACTION_START); action; action = readNext(ACTION_START)) {
    const isComment = action[1] !== undefined;
    if (isComment) readNext(/\*\//g);
    for (let token = readNext(TOKEN); token; token = token[0].endsWith("}}") ? null : readNext(TOKEN)) yield token;
  }
}
