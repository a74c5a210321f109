import { type BinaryReader, type BinaryWriter, WireType } from "@bufbuild/protobuf/wire";
import { publicNames } from "../secrets/public-names.ts";
import { redactor } from "../secrets/secret-set.ts";
import { asObject, type Json, type JsonObject, MAX_DEPTH, omit, setField } from "../util/json.ts";
import type { Path } from "../util/path.ts";
import { buildPathTree, type PathTree } from "../util/path-tree.ts";
import { getSecretStrings, type Properties, TAG, type Tag, toPlainProperties, UNKNOWN } from "../util/properties.ts";
import { ProviderError } from "../util/provider-error.ts";
import type { FieldCodec } from "./wire.ts";

/** The key that marks a special value, in RPC messages and in the state. */
export const SIGNATURE_KEY = "4dabf18193072939515e22adb298388d";
/** The signature of a secret. */
export const SECRET = "1b47061264138c4ac30d75fd1eb44270";
const OUTPUT = "d0e6a833031e9bbcd3f4e8bde6ca49a4";
const SIGNATURES: Record<Tag, string> = {
  asset: "c44067f5952c0a294b673a41bacd8c17",
  archive: "0def7320c3a5731c473e5ecbe6d01bc7",
  resource: "5cf8f73096256a8f31e491e813e4eb8e",
};
/** The engine's sentinel for an unknown string. */
export const UNKNOWN_STRING = "04da6b54-80e4-46f7-96ec-b56ff0331ba9";
/** The engine has one sentinel for each type; nothing here depends on an unknown's type. */
const UNKNOWNS = new Set([
  UNKNOWN_STRING,
  "1c4a061d-8072-4f0a-a4cb-0ff528b18fe7",
  "3eeb2bf0-c639-47a8-9e75-3b44932eb421",
  "6a19a0b0-7e62-4c92-b797-7f8e31da9cc2",
  "dd056dcd-154b-4c76-9bd3-c8f88648b5ff",
  "030794c1-ac77-496b-92df-f27374a8bd58",
  "e48ece36-62e2-4504-bad9-02848725956a",
]);

/** The field numbers of `google.protobuf.Value`. */
const [NULL, NUMBER, STRING, BOOL, STRUCT, LIST] = [1, 2, 3, 4, 5, 6];

/** A `google.protobuf.Struct` of Pulumi values. Secrets are unwrapped on read and wrapped on write. */
export const struct: FieldCodec<Properties> = {
  empty: () => toPlainProperties({}),
  read(reader) {
    const secrets: Path[] = [];
    const properties = { data: asObject(readStruct(reader, secrets, 0)), secrets };
    // A Release's stored inputs are secret as a whole, including names and images. Its actual secrets have other paths.
    const redactedPaths = secrets.filter((path) => String(path) !== "__inputs");
    for (const text of getSecretStrings({ ...properties, secrets: redactedPaths })) redactor.add(text);
    publicNames.addIdentity(properties);
    return properties;
  },
  write: (writer, number, { data, secrets }) => writeStruct(writer, number, data, buildPathTree(secrets)),
};

/** Calls `read` for each field of the message at the reader's position. `read` returns false to skip the field. */
function readFields(reader: BinaryReader, read: (number: number) => boolean): void {
  const length = reader.uint32();
  const end = reader.pos + length;
  while (reader.pos < end) {
    const [number, wireType] = reader.tag();
    if (!read(number)) reader.skip(wireType, number);
  }
}

/** Prepends `segment` to the `secrets` from index `start`, which are relative to the value that was just read. */
function prependSegment(secrets: Path[], start: number, segment: string | number): void {
  for (let i = start; i < secrets.length; i++) secrets[i] = [segment, ...(secrets[i] as Path)];
}

function readStruct(reader: BinaryReader, secrets: Path[], depth: number): Json {
  const object: JsonObject = {};
  const firstSecretIndex = secrets.length;
  readFields(reader, (number) => {
    if (number !== 1) return false;
    const start = secrets.length;
    let key = "";
    let value: Json = null;
    readFields(reader, (entryField) => {
      if (entryField === 1) key = reader.string();
      else if (entryField === 2) value = readValue(reader, secrets, depth + 1);
      return entryField <= 2;
    });
    setField(object, key, value);
    prependSegment(secrets, start, key);
    return true;
  });
  const signature = object[SIGNATURE_KEY];
  if (signature === undefined) return object;
  if (signature === SECRET || signature === OUTPUT) {
    const inner = secrets.splice(firstSecretIndex).map((path) => path.slice(1));
    secrets.push(...(signature === SECRET || object.secret === true ? [[]] : inner));
    return object.value !== undefined ? object.value : signature === OUTPUT ? UNKNOWN : null;
  }
  const tag = Object.keys(SIGNATURES).find((name) => SIGNATURES[name as Tag] === signature);
  return tag ? { [TAG]: tag, ...omit(object, [SIGNATURE_KEY]) } : object;
}

function readValue(reader: BinaryReader, secrets: Path[], depth: number): Json {
  // State nests a value under `__inputs` and in a secret, so it needs room above the limit on inputs.
  if (depth > MAX_DEPTH + 8) {
    const summary = `a value is nested more than ${MAX_DEPTH} levels deep.`;
    throw new ProviderError(summary, { code: "LimitExceeded", hint: "Flatten it." });
  }
  let value: Json = null;
  readFields(reader, (kind) => {
    if (kind === STRING) {
      const text = reader.string();
      value = text.length === UNKNOWN_STRING.length && UNKNOWNS.has(text) ? UNKNOWN : text;
    } else if (kind === STRUCT) value = readStruct(reader, secrets, depth);
    else if (kind === LIST) value = readList(reader, secrets, depth);
    else if (kind === NUMBER) value = reader.double();
    else if (kind === BOOL) value = reader.bool();
    else return false;
    return true;
  });
  return value;
}

function readList(reader: BinaryReader, secrets: Path[], depth: number): Json[] {
  const list: Json[] = [];
  readFields(reader, (number) => {
    if (number !== 1) return false;
    const start = secrets.length;
    list.push(readValue(reader, secrets, depth + 1));
    prependSegment(secrets, start, list.length - 1);
    return true;
  });
  return list;
}

const SECRET_LEAF: PathTree = { isTerminal: true, children: new Map() };

function beginMessage(writer: BinaryWriter, number: number): BinaryWriter {
  return writer.tag(number, WireType.LengthDelimited).fork();
}

function writeStruct(writer: BinaryWriter, number: number, object: JsonObject, tree?: PathTree): void {
  beginMessage(writer, number);
  for (const [key, value] of Object.entries(object)) {
    const [wireKey, wireValue] = key === TAG ? [SIGNATURE_KEY, SIGNATURES[value as Tag]] : [key, value];
    beginMessage(writer, 1).tag(1, WireType.LengthDelimited).string(wireKey);
    // The property bag itself cannot be secret, so the empty path applies to each entry.
    writeValue(writer, 2, wireValue, tree?.isTerminal ? SECRET_LEAF : tree?.children.get(key));
    writer.join();
  }
  writer.join();
}

function writeValue(writer: BinaryWriter, number: number, value: Json, tree: PathTree | undefined): void {
  beginMessage(writer, number);
  if (tree?.isTerminal) {
    // Nested secrets stay wrapped, for a reader that unwraps the outer one.
    const children = new Map([["value", { isTerminal: false, children: tree.children }]]);
    writeStruct(writer, STRUCT, { [SIGNATURE_KEY]: SECRET, value }, { isTerminal: false, children });
  } else if (typeof value === "string") {
    writer.tag(STRING, WireType.LengthDelimited).string(value === UNKNOWN ? UNKNOWN_STRING : value);
  } else if (typeof value === "number") writer.tag(NUMBER, WireType.Bit64).double(value);
  else if (typeof value === "boolean") writer.tag(BOOL, WireType.Varint).bool(value);
  else if (value === null) writer.tag(NULL, WireType.Varint).int32(0);
  else if (Array.isArray(value)) {
    beginMessage(writer, LIST);
    for (const [index, item] of value.entries()) writeValue(writer, 1, item, tree?.children.get(index));
    writer.join();
  } else writeStruct(writer, STRUCT, value, tree);
  writer.join();
}
