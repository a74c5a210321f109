// Generates random structural schemas, and values that are valid or nearly valid for them.
const VALUES_BY_FORMAT = {
  date: ["2030-01-31", "2030-02-30", "2030-1-1"],
  "date-time": ["2030-01-31T10:00:00Z", "2030-01-31T10:00:00.5+02:00", "2030-01-31T24:00:00Z", "2030-01-31"],
  duration: ["1h30m", "1.5s", "3 days", "0", "10", "soon", "-5m"],
  byte: ["aGk=", "aGk", "a b", "aGk=\n"],
  ipv4: ["10.0.0.1", "010.0.0.1", "10.0.0.256", "::1", "::ffff:1.2.3.4"],
  ipv6: ["::1", "fe80::1%eth0", "10.0.0.1", "00001::", "1::2::3"],
  cidr: ["10.0.0.0/8", "10.0.0.1/33", "::/0", "10.0.0.0", "10.0.0.0/08"],
  mac: ["00:1a:2b:3c:4d:5e", "00-1a-2b-3c-4d-5e", "00:1a"],
  uri: ["https://example.com/a?b=c", "/a", "example.com", "a:b", "http://a b"],
  email: ["a@example.com", "A <a@example.com>", "a@", "a@@b"],
  hostname: ["example.com", "a-b", "ab-c", "a_b", "a.b", "-a.com"],
  uuid: ["123e4567-e89b-12d3-a456-426614174000", "123E4567E89B12D3A456426614174000", "123e4567"],
  "no-such-format": ["a"],
};
const STRINGS = ["", "a", "ab", "abc", "B", "12", "é😀", "a\nb", "1Gi", "1024Mi", "10.0.0.1", "10.0.0.0/8"];
const PATTERNS = ["^a", "b$", "^[a-z]+$", "(?i)^b", "^\\pL", "^.{2}$", "[[:digit:]]", "\\Aa\\z"];
const FIELD_NAMES = ["a", "b", "c-d", "namespace"];
const CEL_FIELD_NAMES = { a: "a", b: "b", "c-d": "c__dash__d", namespace: "__namespace__" };
const ARBITRARY_VALUES = [null, null, "a", 1, 1.5, true, [], {}, [1], { z: { y: 1 } }];

const CEL_RULES = {
  string: [
    "self.size() < 3",
    "self.startsWith('a') || self.lowerAscii() == 'b'",
    "self.matches('(?i)^[a-b]+$')",
    "self.split('b').size() == 1",
    "!isQuantity(self) || quantity(self).compareTo(quantity('1Gi')) != 0",
    "!isQuantity(self) || quantity(self).isLessThan(quantity('1G'))",
    "!isIP(self) && !isCIDR(self)",
    "self.find('[0-9]+') == ''",
  ],
  integer: ["self % 2 == 0", "self / 2 < 2", "self in [0, 1, 2]"],
  number: ["self / 2.0 < 1.0", "self > 0"],
  boolean: ["self"],
  array: ["self.size() != 1"],
  integers: ["self.isSorted()", "self.sum() < 5", "self.all(x, x != 1)", "sets.contains(self, [1])", "self != [2, 1]"],
  map: ["self.all(key, key != 'b')", "'a' in self"],
  duration: ["self < duration('1h')"],
  "date-time": ["self > timestamp('2030-01-31T09:00:00Z')"],
  "int-or-string": ["type(self) == int ? self > 1 : self != 'a'"],
};

/**
 * Returns a random schema. `isCorrelatable` means that the API server can pair a value with its old value, so that a
 * validation rule may use `oldSelf`.
 */
export function generateSchema(random, depth = 0, isCorrelatable = true) {
  const generators = [
    generateStringSchema,
    generateStringSchema,
    generateFormatSchema,
    generateIntegerSchema,
    generateNumberSchema,
    generateBooleanSchema,
    generateIntOrStringSchema,
  ];
  const candidates = [...(depth > 0 ? generators : [generateStringSchema]), ...(depth > 2 ? [] : NESTED_GENERATORS)];
  const { rules = [], ...schema } = random.pick(candidates)(random, depth, isCorrelatable);
  if (random.nextBoolean(10)) schema.nullable = true;
  const transitions = isCorrelatable && schema.type ? [{ rule: "self == oldSelf" }] : [];
  if (isCorrelatable && schema.type === "integer") {
    transitions.push({ rule: "oldSelf.hasValue() ? self >= oldSelf.value() : self < 3", optionalOldSelf: true });
  }
  const validations = [
    ...random.pickSubset(rules, 40 / rules.length).map((rule) => ({ rule })),
    ...random.pickSubset(transitions, 12),
  ];
  return validations.length > 0 ? { ...schema, "x-kubernetes-validations": validations } : schema;
}

const mergeRandomSubset = (random, percent, ...parts) => Object.assign({}, ...random.pickSubset(parts, percent));

function generateStringSchema(random) {
  const [first, second] = [{ pattern: random.pick(PATTERNS) }, { maxLength: 1 }];
  const junctor = random.pick([
    { not: first },
    { anyOf: [first, second] },
    { oneOf: [first, second] },
    { allOf: [first] },
  ]);
  const limits = [{ minLength: 2 }, { maxLength: 2 }, { pattern: random.pick(PATTERNS) }, { enum: ["a", "ab", ""] }];
  return {
    type: "string",
    maxLength: 12,
    ...mergeRandomSubset(random, 12, ...limits, junctor),
    rules: CEL_RULES.string,
  };
}

function generateFormatSchema(random) {
  const format = random.pick(Object.keys(VALUES_BY_FORMAT));
  return { type: "string", format, maxLength: 40, rules: CEL_RULES[format] };
}

const generateBounds = (random) => [
  { minimum: 1, exclusiveMinimum: random.nextBoolean(50) },
  { maximum: 3, exclusiveMaximum: random.nextBoolean(50) },
  { multipleOf: 2 },
];
const generateIntegerSchema = (random) => ({
  type: "integer",
  ...mergeRandomSubset(random, 15, ...generateBounds(random), { enum: [1, 2] }),
  rules: CEL_RULES.integer,
});
const generateNumberSchema = (random) => ({
  type: "number",
  ...mergeRandomSubset(random, 15, ...generateBounds(random)),
  rules: CEL_RULES.number,
});
const generateBooleanSchema = () => ({ type: "boolean", rules: CEL_RULES.boolean });

function generateIntOrStringSchema(random) {
  const constraints = mergeRandomSubset(
    random,
    30,
    { anyOf: [{ type: "integer" }, { type: "string" }] },
    { pattern: "^[a1]" },
  );
  return { "x-kubernetes-int-or-string": true, ...constraints, rules: CEL_RULES["int-or-string"] };
}

function generateObjectSchema(random, depth, isCorrelatable) {
  const names = ["a", ...random.pickSubset(FIELD_NAMES.slice(1))];
  const properties = Object.fromEntries(names.map((name) => [name, generateSchema(random, depth + 1, isCorrelatable)]));
  if (random.nextBoolean(30)) properties.preset = { type: "integer", default: 2, nullable: random.nextBoolean(30) };
  if (random.nextBoolean(10))
    properties.nested = { type: "object", default: {}, properties: { n: { type: "string", default: "n" } } };
  const choices = names.map((name) => ({ required: [name] }));
  const constraints = [{ oneOf: choices }, { anyOf: choices }, { not: { required: names } }, { minProperties: 2 }];
  const rules = [
    `has(self.a) == has(self.${CEL_FIELD_NAMES[random.pick(names)]})`,
    properties.preset ? "!has(self.preset) || self.preset == 2" : `!has(self.${CEL_FIELD_NAMES[random.pick(names)]})`,
  ];
  const preserveUnknownFields = { "x-kubernetes-preserve-unknown-fields": true };
  const required = random.pickSubset(Object.keys(properties), 15);
  return {
    type: "object",
    properties,
    required,
    ...mergeRandomSubset(random, 10, ...constraints, preserveUnknownFields),
    rules,
  };
}

function generateMapSchema(random, depth, isCorrelatable) {
  if (random.nextBoolean(15)) return { type: "object", additionalProperties: true };
  const additionalProperties = generateSchema(random, depth + 1, isCorrelatable);
  return { type: "object", additionalProperties, maxProperties: 2, rules: CEL_RULES.map };
}

function generateListSchema(random, depth) {
  const constraints = mergeRandomSubset(random, 15, { minItems: 1 }, { "x-kubernetes-preserve-unknown-fields": true });
  return {
    type: "array",
    items: generateSchema(random, depth + 1, false),
    maxItems: 3,
    ...constraints,
    rules: CEL_RULES.array,
  };
}

function generateIntegerListSchema(random) {
  const listType = { "x-kubernetes-list-type": random.pick(["set", "atomic"]) };
  return { type: "array", items: { type: "integer" }, maxItems: 5, ...listType, rules: CEL_RULES.integers };
}

function generateKeyedListSchema(random, depth, isCorrelatable) {
  const properties = {
    id: { type: "integer" },
    side: { type: "boolean", default: true },
    a: generateSchema(random, depth + 2, isCorrelatable),
  };
  return {
    type: "array",
    items: { type: "object", properties, required: ["id"] },
    maxItems: 4,
    "x-kubernetes-list-type": "map",
    "x-kubernetes-list-map-keys": random.pick([["id"], ["id", "side"]]),
  };
}

const generateUntypedSchema = () => ({ type: "object", "x-kubernetes-preserve-unknown-fields": true });
const generateEmbeddedResourceSchema = () => ({
  type: "object",
  "x-kubernetes-embedded-resource": true,
  ...generateUntypedSchema(),
});
const NESTED_GENERATORS = [
  generateObjectSchema,
  generateObjectSchema,
  generateObjectSchema,
  generateMapSchema,
  generateListSchema,
  generateIntegerListSchema,
  generateKeyedListSchema,
  (random) => random.pick([generateUntypedSchema, generateEmbeddedResourceSchema])(),
];

export function generateValue(random, schema = {}) {
  if (random.nextBoolean(4)) return random.pick(ARBITRARY_VALUES);
  if (schema["x-kubernetes-int-or-string"]) return random.pick([1, 2, "a", "B"]);
  if (schema["x-kubernetes-embedded-resource"]) {
    return mergeRandomSubset(
      random,
      85,
      { apiVersion: "v1" },
      { kind: "Pod" },
      { metadata: { name: "a", z: 1 } },
      { spec: { z: 1 } },
    );
  }
  if (schema.type === "string")
    return random.pick(random.nextBoolean(90) && schema.format ? VALUES_BY_FORMAT[schema.format] : STRINGS);
  if (schema.type === "integer") return random.nextInt(5);
  if (schema.type === "number") return random.nextInt(9) / 2;
  if (schema.type === "boolean") return random.nextBoolean(70);
  if (schema.type === "array")
    return random.generateArray(random.pick([2, 2, 4]), () => generateValue(random, schema.items));
  if (schema.type !== "object") return random.pick(ARBITRARY_VALUES);
  const names = schema.properties
    ? random.pickSubset(Object.keys(schema.properties), 70)
    : random.pickSubset(FIELD_NAMES, 35);
  const entries = names.map((name) => [
    name,
    generateValue(random, schema.properties?.[name] ?? schema.additionalProperties),
  ]);
  return { ...Object.fromEntries(entries), ...(schema.properties && random.nextBoolean(15) && { extra: { z: 1 } }) };
}

/** Returns `value` with some parts unchanged, some reordered and some regenerated. */
export function mutateValue(random, value, schema) {
  if (typeof schema !== "object" || random.nextBoolean(30)) return value;
  if (typeof value !== "object" || value === null || random.nextBoolean(10)) return generateValue(random, schema);
  if (Array.isArray(value))
    return random.nextBoolean(40) ? value.toReversed() : value.map((item) => mutateValue(random, item, schema.items));
  const getFieldSchema = (name) => schema.properties?.[name] ?? schema.additionalProperties;
  return Object.fromEntries(
    Object.entries(value).map(([name, entry]) => [name, mutateValue(random, entry, getFieldSchema(name))]),
  );
}
